// Package textfile decodes text as editors and shells save it.
package textfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text of a file in UTF-8, or in UTF-16 with a byte-order mark, as
// Windows PowerShell redirects output. It drops the mark. It never guesses or
// replaces a character: an error names the line that is in another encoding.
func Decode(content []byte) (string, error) { return decode(content, utf8.ValidString) }

// DecodeLeniently is [Decode], but leaves bytes that are not UTF-8 as they are.
func DecodeLeniently(content []byte) (string, error) {
	return decode(content, func(string) bool { return true })
}

func decode(content []byte, valid func(line string) bool) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	text := string(decoded)
	if err != nil || strings.Contains(text, "\ufffd") && !encodes(content, text) {
		return "", errors.New("the file starts as UTF-16, but is damaged: save it as UTF-8")
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; !valid(line) || strings.Contains(line, "\x00") {
			return "", NotUTF8(number)
		}
	}
	return strings.TrimLeft(text, "\ufeff"), nil
}

// NotUTF8 is the number of a line in another encoding.
type NotUTF8 int

func (line NotUTF8) Error() string {
	return fmt.Sprintf("line %d is not UTF-8 text: save the file as UTF-8", int(line))
}

// NewReader is [Decode] as a stream. It fails with [encoding.ErrInvalidUTF8] at text in another encoding.
func NewReader(content io.Reader) io.Reader {
	return transform.NewReader(content, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
}

// encodes reports whether content is exactly text, in one of the accepted encodings. That
// tells a U+FFFD in the file from one that the decoder put in place of damaged UTF-16.
func encodes(content []byte, text string) bool {
	marked := "\ufeff" + text
	units := utf16.Encode([]rune(marked))
	little, _ := binary.Append(nil, binary.LittleEndian, units)
	big, _ := binary.Append(nil, binary.BigEndian, units)
	return slices.Contains([]string{text, marked, string(little), string(big)}, string(content))
}

// TrimNewline drops one final LF or CRLF.
func TrimNewline(text string) string {
	if line, ended := strings.CutSuffix(text, "\n"); ended {
		return strings.TrimSuffix(line, "\r")
	}
	return text
}
