package format

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

const (
	// segmentBytes is the most data in one segment, which is 1 MiB in base64.
	segmentBytes = 768 << 10
	// blockBytes is the size at which a block is closed. It fits in one segment even if
	// it does not compress.
	blockBytes = segmentBytes - 1<<10
	// maxBlockBytes is that of a block with the largest value.
	maxBlockBytes = v1alpha1.MaxPackedWriteBytes + blockBytes
)

// Block describes some consecutive entries of a run, which are compressed together. They
// take one segment, unless they are a single large value.
type Block struct {
	Run RunID
	// First is the number of its first segment in the run, and Segments how many it has.
	First, Segments int
	// Its keys are at least From, and below Until.
	From, Until string
	// Entries and Bytes describe it before compression, and hash after.
	Entries, Bytes int
	hash           [16]byte
}

func hashOf(data []byte) [16]byte {
	sum := sha256.Sum256(data)
	return [16]byte(sum[:16])
}

// Damaged returns the error for a block that cannot be read, which matches [ErrCorrupt].
func (b Block) Damaged(problem error) error {
	return fmt.Errorf("%w: the segment %s, with the packed keys from %.80q, %w: restore it, restore an export with --overwrite, "+
		"or give its keys up with kubectl appstate compact --drop-missing",
		ErrCorrupt, b.Run.Suffix(b.First), b.From, problem)
}

// Decode returns the entries in the data of a block's segments. It takes no more memory
// than the manifest has announced, whatever the data is.
func (b Block) Decode(data []byte) (*Entries, error) {
	if hashOf(data) != b.hash {
		return nil, b.Damaged(errors.New("has been altered"))
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxBlockBytes))
	must(err)
	defer decoder.Close()
	text, err := decoder.DecodeAll(data, make([]byte, 0, b.Bytes))
	if err != nil {
		return nil, b.Damaged(fmt.Errorf("does not expand to the %d bytes that are listed: %w", b.Bytes, err))
	}
	e, err := parseEntries(string(text))
	if err != nil {
		return nil, b.Damaged(fmt.Errorf("is malformed: %w", err))
	}
	if len(text) != b.Bytes || len(e.offsets) != b.Entries || b.Entries == 0 || e.Key(0) < b.From || e.Key(b.Entries-1) >= b.Until {
		return nil, b.Damaged(errors.New("does not have the keys that are listed"))
	}
	return e, nil
}

// UploadedRun is a run whose segments have been created, but which no AppState lists yet.
type UploadedRun struct {
	// Labels are the AppState's, as the segments were given them.
	Labels Labels
	Run    Run
	// Entries has the content of each block.
	Entries []*Entries
}

// CreateSegment stores the data of one of a run's segments.
type CreateSegment func(segment int, data []byte) error

// BuildRun cuts records, which are sorted by key, into blocks, and creates their segments in order.
func BuildRun(id RunID, records iter.Seq2[*Record, error], create CreateSegment) (_ *UploadedRun, err error) {
	u := &UploadedRun{}
	if u.Run, err = buildRun(id, records, create, func(e *Entries) { u.Entries = append(u.Entries, e) }); err != nil {
		return nil, err
	}
	return u, nil
}

// StreamRun is [BuildRun] for a caller who will not read the run. It holds one block at a time.
func StreamRun(id RunID, records iter.Seq2[*Record, error], create CreateSegment) (Run, error) {
	return buildRun(id, records, create, func(*Entries) {})
}

func buildRun(id RunID, records iter.Seq2[*Record, error], create CreateSegment, keep func(*Entries)) (Run, error) {
	// Encoders are not shared, since theirs is a state that a testing/synctest bubble would own.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	must(err)
	b := runBuilder{Run: Run{ID: id}, encoder: encoder, create: create, keep: keep}
	for r, err := range records {
		if err == nil && len(b.text)+EntryLength(r) > blockBytes {
			err = b.closeBlock()
		}
		if err != nil {
			return Run{}, err
		}
		b.text = appendEntry(b.text, r)
	}
	err = b.closeBlock()
	return b.Run, err
}

type runBuilder struct {
	Run     Run
	encoder *zstd.Encoder
	create  CreateSegment
	keep    func(*Entries)
	// text is the open block, and last the last key before it.
	text []byte
	last string
}

func (b *runBuilder) closeBlock() error {
	if len(b.text) == 0 {
		return nil
	}
	e, err := parseEntries(string(b.text))
	if err != nil {
		return err
	}
	data := b.encoder.EncodeAll(b.text, nil)
	block := Block{Run: b.Run.ID, First: b.Run.Segments(), From: strings.Clone(e.Key(0)), Entries: len(e.offsets), Bytes: len(b.text), hash: hashOf(data)}
	if n := len(b.Run.Blocks); n > 0 {
		// The shortest text that separates two blocks keeps the manifest small.
		block.From = block.From[:sharedLength(b.last, block.From)+1]
		b.Run.Blocks[n-1].Until = block.From
	}
	b.last = e.Key(len(e.offsets) - 1)
	block.Until = b.last + "\x00"
	for part := range slices.Chunk(data, segmentBytes) {
		if err := b.create(block.First+block.Segments, part); err != nil {
			return err
		}
		block.Segments++
	}
	b.keep(e)
	b.Run.Blocks, b.text = append(b.Run.Blocks, block), b.text[:0]
	return nil
}

// sharedLength returns the length of the longest prefix of both texts.
func sharedLength(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// Meets reports whether the block's range has room for a key under the prefix.
func (b Block) Meets(prefix string) bool {
	return prefix < b.Until && (b.From <= prefix || strings.HasPrefix(b.From, prefix))
}
