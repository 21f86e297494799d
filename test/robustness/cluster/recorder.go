//go:build robustness

package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"

	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/lsm"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// Recorder adds every revision of an AppState, and of the ConfigMap of the same name, to a
// history. It reads them straight from etcd.
type Recorder struct {
	segments
	// read is the revision of etcd up to which the history is whole.
	read int64
	// versions counts each key's changes since it was created.
	versions map[string]int64
	firstUID types.UID
}

// NewRecorder must be called before the AppState is created.
func (c *Cluster) NewRecorder(ctx context.Context, name string, h *history.History) (r *Recorder, err error) {
	r = &Recorder{segments: segments{cluster: c, appState: name, history: h}, versions: map[string]int64{}}
	r.read, err = c.revision(ctx)
	return r, err
}

// Compact catches up with etcd, and then lets that forget all old revisions.
func (r *Recorder) Compact(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	now, err := r.cluster.revision(ctx)
	if err != nil || now == r.read {
		return err
	}
	if err := r.replay(ctx, path.Join("/registry", v1alpha1.GroupName, "appstates", Namespace, r.appState), now, r.addRevision); err != nil {
		return err
	}
	if err := r.replay(ctx, path.Join("/registry/configmaps", Namespace, r.appState), now, r.addProjection); err != nil {
		return err
	}
	r.read = now
	_, err = r.cluster.etcd.Compact(ctx, now)
	return err
}

// Finish completes the history.
func (r *Recorder) Finish(ctx context.Context) error {
	if err := r.Compact(ctx); err != nil {
		return err
	}
	return r.advance(ctx, &lsm.Packed{}, r.read+1)
}

func (r *Recorder) addRevision(ctx context.Context, number int64, stored []byte) error {
	if stored == nil {
		r.history.Revisions = append(r.history.Revisions, history.Revision{Number: number, Deleted: true})
		return r.advance(ctx, &lsm.Packed{}, number)
	}
	state := v1alpha1.AppState{Data: map[string]string{}, Leader: &v1alpha1.Leader{}, Extensions: &v1alpha1.Extensions{}}
	if err := json.Unmarshal(stored, &state); err != nil {
		return err
	}
	err := r.addKeys(ctx, &state, number)
	for key, value := range state.Spec.Defaults {
		state.Data[key] = cmp.Or(state.Data[key], value)
	}
	r.firstUID = cmp.Or(r.firstUID, state.UID)
	revision := history.Revision{Number: number, Data: state.Data, Term: history.Number(state.Leader.Term, state.UID, r.firstUID), Holder: state.Leader.Holder}
	for _, token := range gjson.Get(state.Extensions.Sessions, `locks.#(name=="`+history.Lock+`").holders.#.token`).Array() {
		revision.Tokens = append(revision.Tokens, token.Int())
	}
	r.history.Revisions = append(r.history.Revisions, revision)
	return err
}

func (r *Recorder) addProjection(_ context.Context, _ int64, stored []byte) error {
	if stored == nil {
		return nil
	}
	var configMap corev1.ConfigMap
	err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), stored, &configMap)
	r.history.Projections = append(r.history.Projections, configMap.Data)
	return err
}

// replay visits a key's new values up to a revision. That of a deletion is nil.
func (r *Recorder) replay(ctx context.Context, key string, until int64, visit func(ctx context.Context, revision int64, value []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	latest, err := r.cluster.etcd.Get(ctx, key, clientv3.WithRev(until))
	if err != nil {
		return fmt.Errorf("read %s from etcd: %w", key, err)
	}
	if len(latest.Kvs) == 0 && r.versions[key] == 0 || len(latest.Kvs) > 0 && latest.Kvs[0].ModRevision <= r.read {
		return nil
	}
	for response := range r.cluster.etcd.Watch(ctx, key, clientv3.WithRev(r.read+1)) {
		if err := response.Err(); err != nil {
			return fmt.Errorf("replay %s from etcd: %w", key, err)
		}
		for _, event := range response.Events {
			// A deletion has version 0.
			if version := event.Kv.Version; version != 0 && version != r.versions[key]+1 {
				return fmt.Errorf("replay %s from etcd: version %d is missing", key, r.versions[key]+1)
			}
			r.versions[key] = event.Kv.Version
			last := len(latest.Kvs) == 0 && event.Kv.Version == 0 || len(latest.Kvs) > 0 && event.Kv.ModRevision == latest.Kvs[0].ModRevision
			if err := visit(ctx, event.Kv.ModRevision, event.Kv.Value); err != nil || last {
				return err
			}
		}
	}
	return fmt.Errorf("replay %s from etcd: %w", key, ctx.Err())
}
