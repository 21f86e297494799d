// Package jsonstream reads and writes JSON files that are too large to hold as text, a member at a time.
package jsonstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"

	"github.com/appstate-dev/appstate/internal/textfile"
)

// ErrEmpty means that a file has no JSON at all.
var ErrEmpty = errors.New("the file is empty: the export that wrote it may have failed")

// ErrShape means that an object or a list was expected, and something else was found.
var ErrShape = errors.New("it has a value of the wrong kind")

// Reader reads one JSON value from a file as editors and shells save it.
type Reader struct {
	decoder *json.Decoder
	source  *source
	started bool
}

// source counts lines, and fails once it has given out more than it is allowed.
type source struct {
	io.Reader
	lines, allowed, limit int
}

func (s *source) Read(buffer []byte) (int, error) {
	if s.allowed <= 0 {
		return 0, fmt.Errorf("it has a value of over %d MiB of text", s.limit>>20)
	}
	n, err := s.Reader.Read(buffer[:min(len(buffer), s.allowed)])
	s.lines, s.allowed = s.lines+bytes.Count(buffer[:n], []byte("\n")), s.allowed-n
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = textfile.NotUTF8(s.lines + 1)
	}
	return n, err
}

// NewReader returns a reader that fails as soon as the text of one name or value passes a limit in bytes.
func NewReader(file io.Reader, limit int) *Reader {
	s := &source{Reader: textfile.NewReader(file), limit: limit}
	r := &Reader{decoder: json.NewDecoder(s), source: s}
	r.decoder.DisallowUnknownFields()
	return r
}

func (r *Reader) token() (json.Token, error) {
	r.source.allowed = r.source.limit
	token, err := r.decoder.Token()
	if errors.Is(err, io.EOF) && !r.started {
		return nil, ErrEmpty
	}
	r.started = true
	return token, r.explain(err)
}

// explain adds the line to an error of syntax.
func (r *Reader) explain(err error) error {
	syntax := errors.As(err, new(*json.SyntaxError))
	if !syntax && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	unread, _ := io.ReadAll(r.decoder.Buffered()) // it is in memory
	line := 1 + r.source.lines - bytes.Count(bytes.TrimLeft(unread, " \t\r\n"), []byte("\n"))
	if !syntax {
		return fmt.Errorf("it is cut short at line %d", line)
	}
	return fmt.Errorf("it is malformed or cut short at line %d: %w", line, err)
}

// each calls read for each part of an object or a list.
func (r *Reader) each(open json.Delim, read func() error) error {
	if token, err := r.token(); err != nil {
		return err
	} else if token != open {
		return ErrShape
	}
	for r.source.allowed = r.source.limit; r.decoder.More(); r.source.allowed = r.source.limit {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.token()
	return err
}

// List calls read for each item of a list. It must read that item.
func (r *Reader) List(read func() error) error { return r.each('[', read) }

// Object calls read with the name of each member of an object. It must read that member's value.
func (r *Reader) Object(read func(name string) error) error {
	return r.each('{', func() error {
		name, err := r.token()
		if err != nil {
			return err
		}
		return read(name.(string))
	})
}

// Value reads a value whole. It returns nil for null, and refuses a field that T lacks.
func Value[T any](r *Reader) (value *T, _ error) {
	r.source.allowed = r.source.limit
	err := r.decoder.Decode(&value)
	return value, r.explain(err)
}

// End fails unless the file ends here.
func (r *Reader) End() error {
	r.source.allowed = r.source.limit
	switch _, err := r.decoder.Token(); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil && !errors.As(err, new(*json.SyntaxError)):
		return err
	}
	return errors.New("more follows after its end")
}
