package consulapi

import (
	"bufio"
	"bytes"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/appstate-dev/appstate/internal/jsonstream"
)

// listing is a reply that grows with the AppState. It is written a key at a time, from a state
// that never changes, so that many large replies at once take little memory.
type listing struct {
	// It has one of these.
	entries iter.Seq[entry]
	names   iter.Seq[string]
	// ofTransaction is whether the entries are sent as the results of one.
	ofTransaction bool
}

func listingReply(l listing) reply { return reply{status: http.StatusOK, listing: &l} }

// write stops early if the client has gone.
func (l *listing) write(out io.Writer, pretty bool) {
	w, frame, margin := bufio.NewWriterSize(out, 16<<10), encode([]result{}, pretty, ""), "    "
	if l.ofTransaction {
		frame, margin = encode(outcome{Results: []result{}}, pretty, ""), "        "
	}
	before, after, _ := bytes.Cut(frame, []byte("[]"))
	newLine := ""
	if pretty {
		newLine, after = "\n"+margin, append(after, '\n')
	}
	_, _ = w.WriteString(string(before) + "[")
	comma := ""
	for text, value := range l.items(pretty, margin) {
		if _, err := w.WriteString(comma + newLine); err != nil {
			return
		}
		// The value is encoded straight into the reply, in place of its null.
		if at := bytes.Index(text, []byte(`"Value":`)); value != "" {
			head, tail, _ := bytes.Cut(text[at:], []byte("null"))
			_, _ = w.Write(text[:at+len(head)])
			jsonstream.WriteBase64(w, value)
			text = tail
		}
		_, _ = w.Write(text)
		comma = ","
	}
	if comma != "" {
		_, _ = w.WriteString(strings.TrimSuffix(newLine, "    "))
	}
	_, _ = w.WriteString("]" + string(after))
	_ = w.Flush()
}

// items yields the JSON of each item without its value, and that value.
func (l *listing) items(pretty bool, margin string) iter.Seq2[[]byte, string] {
	return func(yield func([]byte, string) bool) {
		if l.names != nil {
			l.names(func(name string) bool { return yield(encode(name, pretty, margin), "") })
			return
		}
		l.entries(func(e entry) bool {
			if l.ofTransaction {
				return yield(encode(result{e}, pretty, margin), e.value)
			}
			return yield(encode(e, pretty, margin), e.value)
		})
	}
}

func one(e entry) iter.Seq[entry] { return func(yield func(entry) bool) { yield(e) } }
