//go:build robustness

package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/test/robustness/history"
)

// outsider writes as curl would. It never retries, since a patch is not safe to send twice.
type outsider struct {
	http *http.Client
	url  string
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

func newOutsider(c *client, config *rest.Config) (*outsider, error) {
	config.Timeout = 0
	client, err := rest.HTTPClientFor(config)
	url := fmt.Sprintf("%s/apis/%s/namespaces/%s/appstates/%s", config.Host, v1alpha1.SchemeGroupVersion, c.Namespace, c.AppState)
	return &outsider{http: client, url: url}, err
}

func (o *outsider) work(ctx context.Context, w *worker) {
	time.Sleep(between(w.random, 0, w.Lease()/10))
	// A patch cannot reach packed keys, and its conditions do not see defaults.
	op, slot := w.beginIn(func(group int) bool {
		return !strings.HasPrefix(history.GroupPrefix(group), history.PackedPrefix) && !history.HasDefault(group)
	}), w.register()
	op.Steps, op.Signed, op.Runs = []history.Step{{Action: history.Put, Slot: slot, Value: op.ID}}, true, 1
	key, receipt := history.Key(op.Group, slot), history.Receipt(op.ID, op.Runs)
	sign := patchOperation{Op: "add", Path: "/data/" + history.OutsideKey, Value: receipt}

	var (
		kind    = types.JSONPatchType
		body    []byte
		refusal history.Refusal
	)
	// Strings cannot fail to encode.
	switch step, seen := &op.Steps[0], w.seen[op.Group][slot].Value; {
	case seen != "" && w.percent(50):
		step.If, refusal = seen, history.Mismatch
		body, _ = json.Marshal([]patchOperation{{"test", "/data/" + key, seen}, {"add", "/data/" + key, op.ID}, sign})
	case w.percent(25):
		step.Action, step.Value, refusal = history.Delete, "", history.NotFound
		body, _ = json.Marshal([]patchOperation{{Op: "remove", Path: "/data/" + key}, sign})
	default:
		kind = types.MergePatchType
		body, _ = json.Marshal(map[string]map[string]string{"data": {key: op.ID, history.OutsideKey: receipt}})
	}

	var reply v1alpha1.AppState
	w.record(op, func() {
		switch code, err := o.patch(ctx, kind, body, &reply); {
		case err == nil:
			op.Outcome, op.Results = history.Answered, []history.Result{{Value: reply.Data[key]}}
		case code == http.StatusUnprocessableEntity && refusal != "":
			op.Outcome, op.Results = history.Answered, []history.Result{{Refusal: refusal}}
		default:
			op.Error = err.Error()
		}
	})
	// The reply has every key, which gives the next condition a chance.
	for group := range w.seen {
		for slot := range w.seen[group] {
			w.seen[group][slot].Value = reply.Data[history.Key(group, history.Slot(slot))]
		}
	}
}

func (o *outsider) patch(ctx context.Context, kind types.PatchType, body []byte, reply *v1alpha1.AppState) (code int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, o.url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", string(kind))
	response, err := o.http.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return response.StatusCode, fmt.Errorf("%s: %s", response.Status, text)
	}
	return response.StatusCode, json.NewDecoder(response.Body).Decode(reply)
}
