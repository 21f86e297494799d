//go:build robustness

package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// segments follows one AppState's packed keys through its revisions in etcd.
type segments struct {
	cluster  *Cluster
	appState string
	history  *history.History
	// listed has the blocks of the last revision.
	listed map[format.Block]*format.Entries
}

// read returns a block as it was at a revision. A missing one is noted, and empty.
func (s *segments) read(ctx context.Context, b format.Block, revision int64) (*format.Entries, error) {
	var data []byte
	for i := range b.Segments {
		name := s.appState + "." + b.Run.Suffix(b.First+i)
		stored, err := s.cluster.etcd.Get(ctx, path.Join("/registry", v1alpha1.GroupName, "appstatesegments", Namespace, name), clientv3.WithRev(revision))
		if err != nil {
			return nil, err
		}
		if len(stored.Kvs) == 0 {
			s.history.LostSegments = append(s.history.LostSegments, fmt.Sprintf("%s at revision %d", name, revision))
			return &format.Entries{}, nil
		}
		if data, err = b.AppendSegmentData(data, string(stored.Kvs[0].Value)); err != nil {
			return nil, err
		}
	}
	return b.Decode(data)
}

// advance moves on to a revision with these packed keys. Each block must exist from the
// first revision that lists it until just before the first that does not.
func (s *segments) advance(ctx context.Context, packed *lsm.Packed, revision int64) (err error) {
	listed := map[format.Block]*format.Entries{}
	for b := range packed.Blocks() {
		if listed[b] = s.listed[b]; listed[b] == nil && err == nil {
			s.history.Blocks++
			listed[b], err = s.read(ctx, b, revision)
		}
	}
	for b := range s.listed {
		if listed[b] == nil && err == nil {
			_, err = s.read(ctx, b, revision-1)
		}
	}
	s.listed = listed
	return err
}

// addKeys adds a revision's watched packed keys to its data.
func (s *segments) addKeys(ctx context.Context, state *v1alpha1.AppState, revision int64) error {
	packed, err := lsm.Decode(state.Extensions)
	if err == nil {
		err = s.advance(ctx, packed, revision)
	}
	if err != nil {
		return err
	}
	for r, listErr := range packed.List(history.PackedPrefix, func(b format.Block) (*format.Entries, error) { return s.listed[b], nil }) {
		if err = errors.Join(err, listErr); r != nil {
			state.Data[r.Key] = r.Value
		}
	}
	return err
}
