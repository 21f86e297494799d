package format

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// WriterAnnotation holds the last commit's [Writer], as "SEQUENCE TIME NAMES".
const WriterAnnotation = "appstate.dev/writer"

const (
	// MaxWriterNames is how many writers a commit or a revision names. Any more count as [UnknownWriter].
	MaxWriterNames = 8
	// UnknownWriter stands for those of whom nothing was recorded.
	UnknownWriter = "unknown"

	// maxWriterName is the length to which a writer's name is cut.
	maxWriterName = 96
	nameSeparator = ", "
)

// Writer is a commit's own statement of whose writes it holds, and when it was made. Nothing checks it.
type Writer struct {
	// Sequence is ledger.sequence after the commit. Other writers leave the annotation as
	// it is, so it describes the last commit only if the two are equal.
	Sequence int64
	Time     time.Time
	// Names has a comma and a space between any two.
	Names string
}

// NewWriter returns the statement of a commit that holds the writes of these.
func NewWriter(sequence int64, at time.Time, names ...string) Writer {
	var listed []string
	for _, name := range names {
		if name = strings.ToValidUTF8(name[:min(len(name), maxWriterName)], ""); slices.Contains(listed, name) {
			continue
		} else if len(listed) == MaxWriterNames {
			listed = append(listed, UnknownWriter)
			break
		}
		listed = append(listed, name)
	}
	return Writer{Sequence: sequence, Time: at, Names: strings.Join(listed, nameSeparator)}
}

// Each yields the names.
func (w Writer) Each() iter.Seq[string] { return strings.SplitSeq(w.Names, nameSeparator) }

// ParseWriter reads the annotation, and reports whether it is well formed.
func ParseWriter(text string) (Writer, bool) {
	fields := strings.SplitN(text, " ", 3)
	if len(fields) < 3 {
		return Writer{}, false
	}
	sequence, err := strconv.ParseInt(fields[0], 10, 64)
	if err != nil {
		return Writer{}, false
	}
	when, err := time.Parse(time.RFC3339, fields[1])
	names := fields[2][:min(len(fields[2]), maxSharingBytes)]
	return Writer{Sequence: sequence, Time: when, Names: strings.Clone(names)}, err == nil
}

func (w Writer) String() string {
	return fmt.Sprintf("%d %s %s", w.Sequence, w.Time.UTC().Format(time.RFC3339), strings.ToValidUTF8(w.Names, ""))
}
