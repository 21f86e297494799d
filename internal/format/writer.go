package format

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// WriterAnnotation holds the last commit's [Writer], as "SEQUENCE TIME NAME".
const WriterAnnotation = "appstate.dev/writer"

// maxWriterName is the length to which a writer's name is cut.
const maxWriterName = 96

// Writer is a commit's own statement of who made it, and when. Nothing checks it.
type Writer struct {
	// Sequence is ledger.sequence after the commit. Other writers leave the annotation as
	// it is, so it describes the last commit only if the two are equal.
	Sequence int64
	Time     time.Time
	Name     string
}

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
	return Writer{Sequence: sequence, Time: when, Name: strings.Clone(fields[2])}, err == nil
}

func (w Writer) String() string {
	name := strings.ToValidUTF8(w.Name[:min(len(w.Name), maxWriterName)], "")
	return fmt.Sprintf("%d %s %s", w.Sequence, w.Time.UTC().Format(time.RFC3339), name)
}
