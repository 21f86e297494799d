// Package content fetches the packed keys of AppStates for the controller. All that is being
// decoded, being read, or kept for later passes shares one cap on memory.
package content

import (
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/kube"
)

const (
	// MaxBytes is the cap.
	MaxBytes = 128 << 20
	// One reader may use all but an eighth of the cap, which is left for its neighbours.
	neighboursShare = 8
)

// Cache holds the blocks that were used last. It is safe for concurrent use.
type Cache struct {
	// server is for no object in particular. It keeps the API server's time.
	server   *kube.Client
	capacity int

	mutex sync.Mutex
	// used counts the blocks, and the room that is reserved for decoding others.
	used   int
	blocks map[blockID]*block
	// idle has the blocks that no reader holds, the longest unused first.
	idle list.List
	// fetching has a channel for each block that has room reserved, which is closed by finish.
	fetching map[blockID]chan struct{}
	// clockRead is when the server was last asked for its time.
	clockRead time.Time
}

// blockID has no UID, since a block's content is the same under any.
type blockID struct {
	appState types.NamespacedName
	format.Block
}

type block struct {
	id      blockID
	entries *format.Entries
	holders int
	// place is the block's element of Cache.idle, while it has no holder.
	place *list.Element
}

// NewCache returns an empty cache of this many bytes.
func NewCache(config *rest.Config, capacity int) (*Cache, error) {
	server, err := kube.New(config, kube.AppStates, "none", "none")
	return &Cache{server: server, capacity: capacity, blocks: map[blockID]*block{}, fetching: map[blockID]chan struct{}{}}, err
}

// sizeOf returns what a decoded block takes, with its index.
func sizeOf(b format.Block) int { return b.Bytes + min(28*b.Entries, 4*b.Bytes) + 1024 }

// decodingSizeOf returns what it takes meanwhile: a reply, the compressed data, and a copy of the text.
func decodingSizeOf(b format.Block) int { return sizeOf(b) + b.Bytes + (b.Segments+2)<<20 }

// hold returns a block that stays in memory until it is released, or nil if it is not here.
func (c *Cache) hold(id blockID) *block {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.holdLocked(id)
}

func (c *Cache) holdLocked(id blockID) *block {
	b := c.blocks[id]
	if b != nil {
		if b.holders++; b.place != nil {
			c.idle.Remove(b.place)
			b.place = nil
		}
	}
	return b
}

func (c *Cache) release(b *block) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if b.holders--; b.holders == 0 {
		b.place = c.idle.PushBack(b)
	}
}

// reserve makes room to decode a block, or reports false. It never waits for room, since its
// caller may hold what another is waiting for. finish must follow, unless it returns a channel:
// another reader then has the block or is fetching it, and the channel is closed once it is done.
func (c *Cache) reserve(id blockID) (fetched <-chan struct{}, reserved bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if other := c.fetching[id]; other != nil {
		return other, false
	}
	done := make(chan struct{})
	if c.blocks[id] != nil {
		close(done)
		return done, false
	}
	need := decodingSizeOf(id.Block)
	for c.used+need > c.capacity {
		if c.idle.Len() == 0 {
			return nil, false
		}
		oldest := c.idle.Remove(c.idle.Front()).(*block)
		delete(c.blocks, oldest.id)
		c.used -= sizeOf(oldest.id.Block)
	}
	c.used, c.fetching[id] = c.used+need, done
	return nil, true
}

// finish ends a reservation. Unless entries is nil, it adds the block and holds it.
func (c *Cache) finish(id blockID, entries *format.Entries) *block {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.used -= decodingSizeOf(id.Block)
	close(c.fetching[id])
	delete(c.fetching, id)
	if entries == nil {
		return nil
	}
	c.blocks[id] = &block{id: id, entries: entries}
	c.used += sizeOf(id.Block)
	return c.holdLocked(id)
}
