// Package input reads the files that a command line names, and stops as soon as they
// pass a limit.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// ErrReadTwice means that a command line names standard input more than once.
var ErrReadTwice = errors.New("standard input can be read only once")

// Reader reads the files of one command line.
type Reader struct {
	Stdin     io.Reader
	stdinRead bool
	// keys and bytes are the number and the total length of the values so far.
	keys, bytes int
}

// ReadValue reads a file, or standard input, that is one key's value, and counts it.
func (r *Reader) ReadValue(path string) (string, error) {
	content, err := r.Read(path, MaxValueBytes)
	if err != nil {
		return "", err
	}
	return string(content), r.Count(path, len(content))
}

// Count adds one value from the file at path to the command's totals, and fails if they
// then pass a limit.
func (r *Reader) Count(path string, bytes int) error {
	r.keys, r.bytes = r.keys+1, r.bytes+bytes
	switch {
	case r.keys > MaxKeys:
		return tooManyKeys(path)
	case r.bytes > MaxTotalBytes:
		return fmt.Errorf("%s is too large: it brings the values to %d bytes or more, and the limit is %d bytes in all",
			Describe(path), r.bytes, MaxTotalBytes)
	}
	return nil
}

func tooManyKeys(path string) error {
	return fmt.Errorf("%s has too many keys: the limit is %d in all", Describe(path), MaxKeys)
}

// Open opens a file, or standard input. The caller closes it.
func (r *Reader) Open(path string) (io.ReadCloser, error) {
	switch {
	case path != Stdin:
		return os.Open(path)
	case r.stdinRead:
		return nil, ErrReadTwice
	}
	r.stdinRead = true
	return io.NopCloser(r.Stdin), nil
}

// Read reads a file, or standard input, and fails as soon as it passes the limit in bytes.
func (r *Reader) Read(path string, limit int) ([]byte, error) {
	in, err := r.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	var content bytes.Buffer
	if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > int64(limit) {
			return nil, tooLarge(path, limit)
		} else if err == nil {
			content.Grow(int(info.Size()) + bytes.MinRead)
		}
	}
	if _, err := content.ReadFrom(io.LimitReader(in, int64(limit)+1)); err != nil {
		return nil, err
	} else if content.Len() > limit {
		return nil, tooLarge(path, limit)
	}
	return content.Bytes(), nil
}

func tooLarge(path string, limit int) error {
	return fmt.Errorf("%s is too large: the limit is %d bytes", Describe(path), limit)
}

// List returns the sorted paths of a directory's files, and of its other entries. It
// fails as soon as it has found more files than there may be keys.
func (r *Reader) List(directory string) (files, others []string, err error) {
	dir, err := os.Open(directory)
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			slices.Sort(files)
			slices.Sort(others)
			return files, others, nil
		} else if err != nil {
			return nil, nil, err
		}
		for _, name := range names {
			path := filepath.Join(directory, name)
			if path == Stdin {
				path = "./" + path
			}
			// Links are followed, since the files of a mounted ConfigMap are links.
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				files = append(files, path)
			} else {
				others = append(others, path)
			}
		}
		if r.keys+len(files) > MaxKeys {
			return nil, nil, tooManyKeys(directory)
		}
	}
}

// Describe names a path in a message.
func Describe(path string) string {
	if path == Stdin {
		return "standard input"
	}
	return path
}
