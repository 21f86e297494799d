package format

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math/bits"
	"time"
)

// The binary forms are made of numbers, which are unsigned varints, and of texts, which
// are a number and that many bytes.

func appendNumber[T int | int64 | uint64](out []byte, n T) []byte {
	return binary.AppendUvarint(out, uint64(n))
}

func appendText(out []byte, text string) []byte {
	return append(appendNumber(out, len(text)), text...)
}

func numberLength(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

func textLength(text string) int { return numberLength(uint64(len(text))) + len(text) }

// reader reads a binary form. After the first error it yields only zeros, so a caller
// need check only at the end.
type reader struct {
	rest string
	err  error
}

// newReader reads a binary form that is stored as base64.
func newReader(encoded string) *reader {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return &reader{err: err}
	}
	return &reader{rest: string(data)}
}

func (r *reader) more() bool { return r.rest != "" }

// require fails the reader unless ok is true.
func (r *reader) require(ok bool, problem string) {
	if !ok && r.err == nil {
		r.rest, r.err = "", errors.New(problem)
	}
}

// bytes returns the next n, which share memory with the whole.
func (r *reader) bytes(n int) (taken string) {
	if r.require(n <= len(r.rest), "it ends too early"); r.err == nil {
		taken, r.rest = r.rest[:n], r.rest[n:]
	}
	return taken
}

func (r *reader) number() uint64 {
	n, length := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if r.require(length > 0, "a number is malformed"); r.err != nil {
		return 0
	}
	r.rest = r.rest[length:]
	return n
}

// upTo reads a number that must not pass a limit.
func (r *reader) upTo(limit int) int {
	n := r.number()
	if r.require(n <= uint64(limit), "a number is past its limit"); r.err != nil {
		return 0
	}
	return int(n)
}

func (r *reader) text() string { return r.bytes(r.upTo(len(r.rest))) }

func (r *reader) code() (code [codeLength]byte) {
	copy(code[:], r.bytes(codeLength))
	return code
}

// stamp reads a stamp, and fails the reader unless that is zero or could be written to ledger.stamps.
func (r *reader) stamp() Stamp {
	stamp := r.code()
	r.require(stamp == Stamp{} || isBase64URL(string(stamp[:])), "a stamp is malformed")
	return stamp
}

// BoundedMillis returns a stored number of milliseconds as a duration from zero to limit.
func BoundedMillis(millis int64, limit time.Duration) time.Duration {
	return time.Duration(min(max(millis, 0), limit.Milliseconds())) * time.Millisecond
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Bytes is any bytes, in a string so that they need not be copied. In JSON it is base64.
type Bytes string

// MarshalText implements [encoding.TextMarshaler].
func (b Bytes) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(b)), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Bytes) UnmarshalText(encoded []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, encoded)
	*b = Bytes(decoded)
	return err
}
