package consulapi

import (
	"fmt"
	"hash/maphash"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/state"
)

// maxServed is how many answers a server remembers. Each takes about 150 bytes.
const maxServed = 16 << 10

var hashSeed = maphash.MakeSeed()

// served remembers what each view held when it was answered under an index.
//
// An AppState stores only the index of its last deletion, so that of a view also rises for other
// keys' sake. Many watchers reload on any new index. So a client that waits with an index under
// which the view held the same as now keeps that index.
type served struct{ contents *lru.Cache }

func newServed() served { return served{lru.New(maxServed)} }

func servedKey(v view, uid types.UID, index uint64) uint64 {
	return maphash.String(hashSeed, fmt.Sprintf("%q %q %s %d", v.reads().Keys, v.reads().Prefixes, uid, index))
}

// indexFor returns the index to answer a client that has one already, or has 0.
func (s served) indexFor(v view, o *state.Object, has uint64) uint64 {
	// Clients would take 0 for "do not block", and spin.
	index, content := max(v.index(o), 1), contentOf(v, o)
	s.contents.Add(servedKey(v, o.Meta.UID, index), content)
	if then, ok := s.contents.Get(servedKey(v, o.Meta.UID, has)); ok && has < index && then == content {
		return has
	}
	return index
}

// contentOf hashes all that a view shows, but for the indexes of keys.
func contentOf(v view, o *state.Object) uint64 {
	var hash maphash.Hash
	hash.SetSeed(hashSeed)
	if _, ofSessions := v.(sessionsView); ofSessions {
		maphash.WriteComparable(&hash, o.Sessions.Index)
	}
	for r := range recordsOf(v, o) {
		maphash.WriteComparable(&hash, struct {
			key, value string
			stamp      format.Stamp
			attributes format.Attributes
		}{r.Key, r.Value, r.Stamp, withoutIndexes(r)})
	}
	return hash.Sum64()
}
