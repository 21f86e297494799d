package ha

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/client/store"
)

// This file is the stored format, which docs/design/checkpoints.md specifies and testdata/v1 pins.
const (
	formatVersion = 1

	rootPrefix  = v1alpha1.ReservedPrefix + "ha/"
	counterKey  = rootPrefix + "counter"
	jobsPrefix  = rootPrefix + "jobs/"
	trashPrefix = rootPrefix + "trash/"
	blobRoot    = "appstate-ha/v1/"

	checkpointsInJob = "checkpoints/"
	handlesInJob     = "handles/"

	maxJobBytes  = 128
	maxNameBytes = 256

	// A blob's id is the term that uploaded it, and a nonce.
	nonceDigits = 32
	idSyntax    = `[1-9][0-9]{0,18}-[0-9a-f]{32}`
)

var (
	idPattern       = regexp.MustCompile(`^` + idSyntax + `$`)
	noncePattern    = regexp.MustCompile(`-[0-9a-f]{32}`)
	blobPattern     = regexp.MustCompile(`^` + blobRoot + `([0-9a-z][-.0-9a-z]{0,62}/){3}` + idSyntax + `$`)
	checksumPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// A killed upload to a file leaves its id with a suffix.
	listedPattern = regexp.MustCompile(`^(` + idSyntax + `)(\.[0-9a-f]+\.tmp)?$`)
)

// directory starts the name of every blob that one AppState writes.
func directory(fence store.Fence) string {
	return fmt.Sprintf("%s%s/%s/%s/", blobRoot, fence.Namespace, fence.Name, fence.UID)
}

func newBlobName(fence store.Fence) string {
	var nonce [nonceDigits / 2]byte
	_, _ = rand.Read(nonce[:]) // documented never to fail
	return fmt.Sprintf("%s%d-%s", directory(fence), fence.Term, hex.EncodeToString(nonce[:]))
}

// nonceOf returns the end of a well-formed blob name or id, which no other shares.
func nonceOf(blob string) string { return blob[len(blob)-nonceDigits:] }

// parseListed reads a name from a listing, unless it is not of a blob in dir.
func parseListed(dir, name string) (term int64, nonce string, ok bool) {
	leaf, inside := strings.CutPrefix(name, dir)
	match := listedPattern.FindStringSubmatch(leaf)
	if !inside || match == nil {
		return 0, "", false
	}
	number, nonce, _ := strings.Cut(match[1], "-")
	term, err := strconv.ParseInt(number, 10, 64)
	return term, nonce, err == nil
}

func trashKey(blob string) string { return trashPrefix + path.Base(blob) }

// pointer is the value of a handle's or a checkpoint's key.
type pointer struct {
	Version int    `json:"v"`
	Blob    string `json:"blob"`
	Size    int64  `json:"size"`
	SHA256  string `json:"sha256"`
}

func (p pointer) encode() []byte {
	encoded, _ := json.Marshal(p) // none of its types can fail
	return encoded
}

// parsePointer fails with ErrCorrupt or ErrNewerFormat.
func parsePointer(value []byte) (pointer, error) {
	// A field of another type fails the decoding, but leaves the version to be read.
	p := pointer{Size: -1}
	err := json.Unmarshal(value, &p)
	var problem string
	switch {
	case p.Version > formatVersion:
		return pointer{}, fmt.Errorf("%w: the pointer has version %d, and this build reads %d", ErrNewerFormat, p.Version, formatVersion)
	case err != nil || p.Version != formatVersion:
		problem = "the value is no pointer"
	case !blobPattern.MatchString(p.Blob):
		problem = "the pointer has no valid blob name"
	case p.Size < 0 || !checksumPattern.MatchString(p.SHA256):
		problem = "the pointer has no valid size and checksum"
	default:
		return p, nil
	}
	return pointer{}, fmt.Errorf("%w: %s", ErrCorrupt, problem)
}

// parseNumber reads the counter's value or a checkpoint's id. Each number has one spelling.
func parseNumber(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && n > 0 && strconv.FormatInt(n, 10) == text
}

func jobPrefix(job string) (string, error) {
	if strings.Contains(job, "/") {
		return "", fmt.Errorf(`%w: a job's name must not contain "/"`, store.ErrInvalid)
	}
	return jobsPrefix + job + "/", checkName("job", job, maxJobBytes)
}

func checkName(of, name string, limit int) error {
	if name == "" || len(name) > limit || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w: a %s's name must be 1 to %d bytes of UTF-8 without control characters", store.ErrInvalid, of, limit)
	}
	return nil
}
