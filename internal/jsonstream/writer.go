package jsonstream

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Encode returns one line, or with an indent several. It escapes what does not
// print: such characters steer terminals, and YAML parsers refuse or fold them.
func Encode[T any](value T, indent string) ([]byte, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := plain.Bytes()
	needsEscape := func(r rune) bool { return r >= 0x7f && !unicode.IsGraphic(r) && utf16.RuneLen(r) == 1 }
	if !bytes.ContainsFunc(text, needsEscape) {
		return text, nil
	}
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if needsEscape(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out, nil
}

// pieceBytes is how much of a long value is encoded at a time.
const pieceBytes = 48 << 10

// WriteString writes UTF-8 as [Encode] would. A failure is left in w, for Flush to report.
func WriteString(w *bufio.Writer, text string) {
	_ = w.WriteByte('"')
	for text != "" {
		end := min(len(text), pieceBytes)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		quoted, _ := Encode(text[:end], "") // a string always encodes
		_, _ = w.Write(quoted[1 : len(quoted)-len("\"\n")])
		text = text[end:]
	}
	_ = w.WriteByte('"')
}

// WriteBase64 is [WriteString] for any bytes.
func WriteBase64(w *bufio.Writer, value string) {
	_ = w.WriteByte('"')
	// A multiple of three bytes needs no padding.
	var piece [3 << 8]byte
	for value != "" {
		n := copy(piece[:], value)
		if w.Available() < base64.StdEncoding.EncodedLen(n) && w.Flush() != nil {
			return
		}
		_, _ = w.Write(base64.StdEncoding.AppendEncode(w.AvailableBuffer(), piece[:n]))
		value = value[n:]
	}
	_ = w.WriteByte('"')
}
