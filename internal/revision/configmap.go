package revision

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/projection"
)

const (
	// logKey is the ConfigMap's one key. Another form of the log would get another key.
	logKey = "revisions.json.zst"
	// MaxStoredBytes and maxJSONBytes bound a log, which loses its oldest revisions to stay within them.
	MaxStoredBytes = 1_000_000
	maxJSONBytes   = 10 << 20
)

// ConfigMapName returns the name of the ConfigMap that holds an AppState's history.
func ConfigMapName(appState string) string { return appState + ".history." + v1alpha1.GroupName }

// Read returns the log that a ConfigMap holds for an AppState. It is empty if the ConfigMap
// awaits collection with an earlier AppState of that name. An error is a [projection.Problem].
func Read(configMap *corev1.ConfigMap, state *v1alpha1.AppState) (*Log, error) {
	if configMap.Labels[v1alpha1.LabelOwner] != state.Name || projection.IsProjected(configMap) || metav1.GetControllerOfNoCopy(configMap) != nil {
		return nil, projection.Problemf(v1alpha1.ReasonNotOwned,
			"ConfigMap %s is not this AppState's history, which needs that name: give it another", configMap.Name)
	}
	if slices.ContainsFunc(configMap.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == v1alpha1.Kind && o.UID != state.UID }) {
		return &Log{}, nil
	}
	log, err := decode(configMap.BinaryData[logKey])
	if err != nil {
		return nil, projection.Problemf(v1alpha1.ReasonUndecodable,
			"the history in ConfigMap %s was altered, or is that of a later release: delete the ConfigMap to start again", configMap.Name)
	}
	return log, nil
}

// Fill puts the newest revisions into a ConfigMap: up to limit, and as many as fit.
//
// The AppState owns the ConfigMap without controlling it, since the projector deletes
// those that an AppState controls and does not project.
func (l *Log) Fill(configMap *corev1.ConfigMap, state *v1alpha1.AppState, limit int) {
	count := min(limit, len(l.Revisions))
	stored, fits := l.last(count).encode()
	if !fits {
		count = sort.Search(count-1, func(fewer int) bool {
			_, fits := l.last(fewer + 1).encode()
			return !fits
		})
		stored, _ = l.last(count).encode()
	}
	configMap.Data, configMap.BinaryData = nil, map[string][]byte{logKey: stored}
	configMap.OwnerReferences = []metav1.OwnerReference{format.OwnerReference(state.Name, state.UID)}
	metav1.SetMetaDataLabel(&configMap.ObjectMeta, v1alpha1.LabelOwner, state.Name)
}

// These are made at first use. Only a bad option fails.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		// The last option wins back what base64 adds to random bytes.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(4<<20), zstd.WithLowerEncoderMem(true), zstd.WithAllLitEntropyCompression(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxJSONBytes))
		return d
	})
)

func compress(plain []byte) []byte { return encoder().EncodeAll(plain, nil) }

func (l *Log) encode() (stored []byte, fits bool) {
	text, err := marshal(l)
	if err != nil || len(text) > maxJSONBytes {
		return nil, false
	}
	stored = compress(text)
	return stored, len(stored) <= MaxStoredBytes
}

// marshal leaves "<" as it is, where json.Marshal would write six bytes.
func marshal[T any](value T) ([]byte, error) {
	var text strings.Builder
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	err := e.Encode(value)
	return []byte(text.String()), err
}

func decode(stored []byte) (*Log, error) {
	text, err := decoder().DecodeAll(stored, nil)
	if err != nil {
		return nil, err
	}
	// Decoding ignores what is past the end of an array, so a forged log cannot fill the memory with revisions.
	var bounded struct {
		Log
		Revisions [101]*Revision `json:"revisions"`
	}
	if err := json.Unmarshal(text, &bounded); err != nil {
		return nil, err
	}
	log := &bounded.Log
	for _, r := range bounded.Revisions {
		if r == nil {
			break
		}
		if r.Number < 1 || len(log.Revisions) > 0 && r.Number != log.Newest().Number+1 {
			return nil, fmt.Errorf("revision %d is out of order", r.Number)
		}
		log.Revisions = append(log.Revisions, *r)
	}
	if len(log.Revisions) == 0 || len(log.Revisions) == len(bounded.Revisions) {
		return nil, errors.New("a log has 1 to 100 revisions")
	}
	return log, nil
}

// storedValue has one of Text, Binary and Omitted, or none for an empty value.
type storedValue struct {
	Text    string  `json:"text,omitempty"`
	Binary  []byte  `json:"binary,omitempty"`
	Omitted Summary `json:"omitted,omitzero"`
	Default bool    `json:"default,omitempty"`
}

// MarshalJSON takes at most twice the value's length, so it writes most control characters as binary.
func (v Value) MarshalJSON() ([]byte, error) {
	stored := storedValue{Text: v.Data, Omitted: v.Omitted, Default: v.Default}
	if !utf8.ValidString(v.Data) || strings.ContainsFunc(v.Data, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' }) {
		stored.Text, stored.Binary = "", []byte(v.Data)
	}
	return marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(text []byte) error {
	var stored storedValue
	err := json.Unmarshal(text, &stored)
	*v = Value{Data: stored.Text + string(stored.Binary), Omitted: stored.Omitted, Default: stored.Default}
	return err
}
