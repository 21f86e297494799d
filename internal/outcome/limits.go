package outcome

import (
	"fmt"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
)

// TooLargeError matches [ErrTooLarge].
type TooLargeError struct {
	// Bytes and Keys are what the AppState would have held after the write: in data,
	// or else among its packed keys or in one transaction, as the message says.
	Bytes, Keys int
	// MaxBytes and MaxKeys are the limits.
	MaxBytes, MaxKeys int
}

// TooLarge returns the error for plain keys of this size.
func TooLarge(size format.Size) *TooLargeError {
	return &TooLargeError{Bytes: size.Bytes, Keys: size.Keys, MaxBytes: v1alpha1.MaxObjectBytes, MaxKeys: v1alpha1.MaxKeys}
}

// TooManyPacked returns the error for packed keys of this size.
func TooManyPacked(size format.Size) *TooLargeError {
	return &TooLargeError{Bytes: size.Bytes, Keys: size.Keys, MaxBytes: v1alpha1.MaxPackedBytes, MaxKeys: v1alpha1.MaxPackedKeys}
}

func (e *TooLargeError) Error() string {
	const remedy = "packed keys may take 64 MiB: those under a prefix in spec.packed or, if that is unset, those that have a /"
	switch {
	case e.MaxBytes == v1alpha1.MaxPackedWriteBytes:
		return fmt.Sprintf("%v: the transaction would write %d bytes of packed values, and the limit is %d", ErrTooLarge, e.Bytes, e.MaxBytes)
	case e.MaxBytes == v1alpha1.MaxPackedBytes && e.Keys > e.MaxKeys:
		return fmt.Sprintf("%v: the AppState would hold %d packed keys, and the limit is %d", ErrTooLarge, e.Keys, e.MaxKeys)
	case e.MaxBytes == v1alpha1.MaxPackedBytes:
		return fmt.Sprintf("%v: the packed keys and their values would take %d bytes, and the limit is %d", ErrTooLarge, e.Bytes, e.MaxBytes)
	case e.Keys > e.MaxKeys:
		return fmt.Sprintf("%v: the AppState would hold %d keys, and the limit is %d (%s)", ErrTooLarge, e.Keys, e.MaxKeys, remedy)
	}
	return fmt.Sprintf("%v: the AppState would take %d bytes as JSON, and the limit is %d (%s)", ErrTooLarge, e.Bytes, e.MaxBytes, remedy)
}

// Unwrap returns [ErrTooLarge].
func (e *TooLargeError) Unwrap() error { return ErrTooLarge }
