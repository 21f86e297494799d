package format

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// maxNameBytes bounds an identity, and the name of a lock or a group.
const maxNameBytes = 253

// CheckIdentity says why a text cannot name a leader or a session to people.
func CheckIdentity(identity string) error { return checkText("identity", identity) }

// CheckName says why a text cannot be the name of a lock or a group.
func CheckName(name string) error {
	if name == "" {
		return fmt.Errorf("the name must have 1 to %d bytes", maxNameBytes)
	}
	return checkText("name", name)
}

func checkText(what, text string) error {
	if len(text) > maxNameBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("the %s must be at most %d bytes of UTF-8 without control characters", what, maxNameBytes)
	}
	return nil
}

// CheckKey says why a text cannot be a key.
func CheckKey(key string) error {
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > v1alpha1.MaxKeyBytes:
		return fmt.Errorf("the key has %d bytes, and the limit is %d", len(key), v1alpha1.MaxKeyBytes)
	case !utf8.ValidString(key):
		return errors.New("the key is not UTF-8")
	case strings.ContainsFunc(key, unicode.IsControl):
		return errors.New("the key has a control character")
	}
	return nil
}
