package exportfile

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/jsonstream"
)

// Write writes the export as indented JSON, a key at a time.
func (f *File) Write(out io.Writer) error {
	rest := *f
	rest.Data, rest.BinaryData, rest.Attributes = nil, nil, nil
	if f.WritersKnewFolders {
		// The annotation must equal ledger.sequence, which is 0 in a restored AppState.
		rest.Annotations = maps.Clone(f.Annotations)
		put(&rest.Annotations, format.FoldersAnnotation, "0")
	}
	text, err := jsonstream.Encode(rest, "  ")
	if err != nil {
		return err
	}
	// Flush reports the failure of any write.
	w := bufio.NewWriterSize(out, 64<<10)
	_, _ = w.Write(bytes.TrimSuffix(text, []byte("\n}\n")))
	writeMembers(w, "data", f.Data, jsonstream.WriteString)
	writeMembers(w, "binaryData", f.BinaryData, func(w *bufio.Writer, value format.Bytes) { jsonstream.WriteBase64(w, string(value)) })
	writeMembers(w, "attributes", f.Attributes, func(w *bufio.Writer, value Attributes) {
		text, failure := jsonstream.Encode(value, "")
		_, _ = w.Write(bytes.TrimSpace(text))
		err = cmp.Or(err, failure)
	})
	_, _ = w.WriteString("\n}\n")
	return cmp.Or(err, w.Flush())
}

func writeMembers[V any](w *bufio.Writer, name string, members map[string]V, write func(*bufio.Writer, V)) {
	if len(members) == 0 {
		return
	}
	before := fmt.Sprintf(",\n  %q: {\n    ", name)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		_, _ = w.WriteString(before)
		jsonstream.WriteString(w, key)
		_, _ = w.WriteString(": ")
		write(w, members[key])
		before = ",\n    "
	}
	_, _ = w.WriteString("\n  }")
}
