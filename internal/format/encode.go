package format

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Content is the keys and sessions that go into an envelope.
type Content struct {
	Usage Usage
	// Plain yields the plain keys and the defaults, in order. It is ranged over several times.
	Plain iter.Seq[*Record]
	// Extensions has only the members for sessions and packed keys.
	Extensions v1alpha1.Extensions
}

// Encode returns the body of the PUT that stores an object.
func (e *Envelope) Encode(c Content) []byte {
	out := append(append(make([]byte, 0, e.StoredBytes(c.Usage)), '{'), e.passThrough...)
	if e.leaderText != "" {
		out = append(append(append(out, `"leader":`...), e.leaderText...), ',')
	}
	out = e.appendExtensions(out, c)

	// Without managedFields in the body, the server carries on from its own.
	out = append(append(out, `"metadata":{`...), e.Meta.passThrough...)
	out = e.Meta.appendAnnotations(out)
	if e.Meta.managedBytes == 0 {
		out = appendOwnership(out, c.Plain)
	}
	out = closeObject(out)

	var binary []*Record
	out = append(out, `"data":{`...)
	for r := range c.Plain {
		switch r.source {
		case inData:
			out = appendMember(out, r.Key, r.Value)
		case inBinaryData:
			binary = append(binary, r)
		}
	}
	out = closeObject(out)
	if binary != nil {
		out = append(out, `"binaryData":{`...)
		for _, r := range binary {
			out = append(appendQuoted(out, r.Key), `:"`...)
			out = append(base64.StdEncoding.AppendEncode(out, []byte(r.Value)), `",`...)
		}
		out = closeObject(out)
	}

	out = append(append(out, `"ledger":{`...), e.Ledger.passThrough...)
	out = strconv.AppendInt(append(out, `"sequence":`...), e.Ledger.Commits.Sequence, 10)
	out = appendQuoted(append(out, `,"commits":`...), e.Ledger.Commits.text)
	if e.Ledger.Pause > 0 {
		out = strconv.AppendInt(append(out, `,"pauseMillis":`...), e.Ledger.Pause.Milliseconds(), 10)
	}
	out = appendStamps(append(out, `,"stamps":"`...), c.Plain, e.Ledger.unlistedStamp)
	return append(out, `"}}`...)
}

// New returns the body of the request that creates an empty AppState.
func New(name string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q}}`, v1alpha1.SchemeGroupVersion, v1alpha1.Kind, name)
}

// appendOwnership claims the stored keys for our field manager. The server drops
// managedFields from an object that it makes too large, and would give every key
// to a manager whose fields Flux removes.
func appendOwnership(out []byte, plain iter.Seq[*Record]) []byte {
	out = fmt.Appendf(out, `"managedFields":[{"manager":%q,"operation":"Update","apiVersion":%q,"fieldsType":"FieldsV1","fieldsV1":{`,
		v1alpha1.FieldManager, v1alpha1.SchemeGroupVersion)
	for field, source := range map[string]source{"f:data": inData, "f:binaryData": inBinaryData} {
		out = append(appendQuoted(out, field), `:{`...)
		for r := range plain {
			if r.source == source {
				out = append(appendQuoted(out, "f:"+r.Key), `:{},`...)
			}
		}
		out = closeObject(out)
	}
	return append(out, `"f:leader":{".":{},"f:term":{},"f:holder":{},"f:nonce":{},"f:leaseDurationMillis":{}},"f:ledger":{},"f:extensions":{}}}],`...)
}

func appendMember(out []byte, name, value string) []byte {
	return append(appendQuoted(append(appendQuoted(out, name), ':'), value), ',')
}

// closeObject ends an object whose members are each followed by a comma, and puts
// a comma after it.
func closeObject(out []byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, `},`...)
}

// mayEscape marks the bytes that encoding/json, and so the server, may escape.
// 0xe2 starts the two line separators that it does.
var mayEscape = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || strings.IndexByte("\"\\<>&\xe2", byte(c)) >= 0
	}
	return table
}()

func needsNoEscape(text string) bool {
	for i := range len(text) {
		if mayEscape[text[i]] {
			return false
		}
	}
	return true
}

// appendQuoted writes valid UTF-8 as the server would.
func appendQuoted(out []byte, text string) []byte {
	if needsNoEscape(text) {
		return append(append(append(out, '"'), text...), '"')
	}
	quoted, err := json.Marshal(text)
	must(err)
	return append(out, quoted...)
}

// QuotedLength returns the length of a text as a JSON string, as the server writes it.
func QuotedLength(text string) int {
	length := len(text) + len(`""`)
	for i := range len(text) {
		switch c := text[i]; {
		case !mayEscape[c]:
		case c == 0xe2:
			if rest := text[i:]; strings.HasPrefix(rest, "\u2028") || strings.HasPrefix(rest, "\u2029") {
				length += len(`\u2028`) - len("\u2028")
			}
		case strings.IndexByte("\"\\\b\f\n\r\t", c) >= 0:
			length += len(`\n`) - 1
		default:
			length += len(`\u0000`) - 1
		}
	}
	return length
}
