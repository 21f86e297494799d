//go:build !linux

package presence

import "errors"

// Only Linux has abstract sockets.

func place() string { return "" }

func bind(string) (unbind func(), _ error) { return nil, errors.ErrUnsupported }

func isUnbound(string) bool { return false }
