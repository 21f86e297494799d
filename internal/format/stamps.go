package format

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"iter"
)

// Stamp tells one transaction's writes from all others. It goes into their keys' versions.
// Like a digest, it is 48 bits in base64url.
type Stamp [codeLength]byte

// digest is a short hash: the tag of a key, or the fingerprint of a write.
type digest [codeLength]byte

const (
	codeLength       = 8
	stampEntryLength = 2 * codeLength
)

func codeOf(bits []byte) (code [codeLength]byte) {
	base64.RawURLEncoding.Encode(code[:], bits[:6])
	return code
}

// NewStamp returns a random stamp.
func NewStamp() Stamp {
	var bits [6]byte
	_, _ = rand.Read(bits[:]) // documented never to fail
	return codeOf(bits[:])
}

// ParseStamp reads the output of [Stamp.String], and reports whether it is well formed.
func ParseStamp(text string) (s Stamp, ok bool) {
	copy(s[:], text)
	return s, len(text) == codeLength && isBase64URL(text)
}

func (s Stamp) String() string { return string(s[:]) }

// InitialStamp returns the stamp of every plain key of an AppState whose ledger is empty.
func InitialStamp() Stamp { return parseStamps("").unlisted }

func tagOf(text string) digest {
	sum := sha256.Sum256([]byte(text))
	return codeOf(sum[:])
}

// stamps is ledger.stamps: a stamp for each listed tag, and one for all the rest.
type stamps struct {
	unlisted Stamp
	listed   map[digest]Stamp
}

// parseStamps takes anything. What is malformed lists no key, and stamps them all
// with its own hash, so that no earlier version comes back.
func parseStamps(text string) stamps {
	if len(text)%stampEntryLength != codeLength || !isBase64URL(text) {
		return stamps{unlisted: Stamp(tagOf(text))}
	}
	at := func(i int) [codeLength]byte { return [codeLength]byte([]byte(text[i : i+codeLength])) }
	s := stamps{unlisted: at(0), listed: make(map[digest]Stamp, len(text)/stampEntryLength)}
	for i := codeLength; i < len(text); i += stampEntryLength {
		s.listed[at(i)] = at(i + codeLength)
	}
	return s
}

func isBase64URL(text string) bool {
	for i := range len(text) {
		if c := text[i]; (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return false
		}
	}
	return true
}

func (s stamps) of(tag digest) Stamp {
	if stamp, ok := s.listed[tag]; ok {
		return stamp
	}
	return s.unlisted
}

// appendStamps writes ledger.stamps for the plain keys.
func appendStamps(out []byte, plain iter.Seq[*Record], unlisted Stamp) []byte {
	out = append(out, unlisted[:]...)
	for r := range plain {
		if r.Stamp != unlisted {
			out = append(append(out, r.tag[:]...), r.Stamp[:]...)
		}
	}
	return out
}
