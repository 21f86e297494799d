package storetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/internal/kube"
)

// server answers the requests that the client library makes.
type server struct {
	mu       sync.Mutex
	revision int
	// objects holds the latest revision of each object that has been asked for.
	objects map[objectKey]*revision
	// changes holds the latest change in each collection, under a key without a name.
	changes map[objectKey]*change
}

type objectKey struct {
	resource        schema.GroupResource
	namespace, name string
}

// revision is one state of an object. Watches walk from each to the next.
type revision struct {
	number int
	// json is nil while the object does not exist.
	json []byte
	// head of a deleted object is zero, and last is what it was.
	head, last head
	next       *revision
	replaced   chan struct{}
}

// head is the part of an object that the server has rules for.
type head struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Leader   v1alpha1.Leader   `json:"leader"`
}

func newServer(object *v1alpha1.AppState) *server {
	s := &server{revision: 1, objects: map[objectKey]*revision{}, changes: map[objectKey]*change{}}
	object.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.Kind))
	body, err := json.Marshal(object)
	if err == nil {
		_, err = s.put(objectKey{kube.AppStates.GroupResource(), object.Namespace, object.Name}, body, false)
	}
	if err != nil {
		panic(err) // no AppState fails to encode, and nothing else is stored yet
	}
	return s
}

func (s *server) latest(key objectKey) *revision {
	if s.objects[key] == nil {
		s.objects[key] = &revision{replaced: make(chan struct{})}
	}
	return s.objects[key]
}

// keyOf finds the one object that a request is about. For a label selector the name is empty.
func keyOf(req *http.Request, body []byte) (objectKey, error) {
	// The path is /apis/GROUP/VERSION/namespaces/NAMESPACE/RESOURCE, and perhaps /NAME.
	path := append(strings.Split(req.URL.Path, "/"), "")
	if len(path) < 8 {
		return objectKey{}, fmt.Errorf("storetest does not serve %s", req.URL.Path)
	}
	selected := strings.TrimPrefix(req.URL.Query().Get("fieldSelector"), "metadata.name=")
	name := cmp.Or(path[7], selected, gjson.GetBytes(body, "metadata.name").Str)
	if name == "" && !req.URL.Query().Has("labelSelector") {
		return objectKey{}, errors.New("storetest serves only requests about one object")
	}
	return objectKey{schema.GroupResource{Group: path[2], Resource: path[6]}, path[5], name}, nil
}

func (s *server) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	key, err := keyOf(req, body)
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	header := http.Header{"Date": {time.Now().UTC().Format(http.TimeFormat)}, "Content-Type": {"application/json"}}
	response := &http.Response{StatusCode: http.StatusOK, Header: header, Request: req}
	if query := req.URL.Query(); query.Has("labelSelector") {
		response.Body, err = s.selected(req.Context(), key, query)
		return response, err
	} else if query.Has("watch") {
		from, _ := strconv.Atoi(query.Get("resourceVersion"))
		response.Body = watch(req.Context(), s.latest(key), from)
		return response, nil
	}
	reply, err := s.answer(req, key, body)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		refusal.ErrStatus.Kind, response.StatusCode = "Status", int(refusal.ErrStatus.Code)
		reply, err = json.Marshal(refusal.ErrStatus)
	}
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(reply))
	return response, nil
}

func (s *server) answer(req *http.Request, key objectKey, body []byte) ([]byte, error) {
	current, dryRun := s.latest(key), req.URL.Query().Has("dryRun")
	switch {
	case req.URL.Query().Has("fieldSelector"):
		return fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, s.revision, current.json), nil
	case req.Method == http.MethodPost && current.json != nil:
		return nil, apierrors.NewAlreadyExists(key.resource, key.name)
	case req.Method == http.MethodPut, req.Method == http.MethodPost:
		return s.put(key, body, dryRun)
	case current.json == nil:
		return nil, apierrors.NewNotFound(key.resource, key.name)
	case req.Method == http.MethodGet:
		return current.json, nil
	case req.Method == http.MethodDelete:
		return current.json, s.delete(key, body)
	case req.Method == http.MethodPatch:
		patched, err := patch(current.json, types.PatchType(req.Header.Get("Content-Type")), body)
		if err != nil {
			return nil, invalid("patch", err.Error())
		}
		return s.put(key, patched, dryRun)
	}
	return nil, apierrors.NewMethodNotSupported(key.resource, req.Method)
}

func patch(object []byte, kind types.PatchType, body []byte) ([]byte, error) {
	if kind == types.MergePatchType {
		return jsonpatch.MergePatch(object, body)
	}
	operations, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, err
	}
	return operations.Apply(object)
}

func (s *server) put(key objectKey, body []byte, dryRun bool) ([]byte, error) {
	current := s.latest(key)
	next := &revision{number: s.revision + 1, replaced: make(chan struct{})}
	var members map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(body, &next.head), json.Unmarshal(body, &members)); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	meta, before, after := &next.head.Metadata, current.head.Leader, next.head.Leader
	switch {
	case meta.ResourceVersion != current.head.Metadata.ResourceVersion:
		return nil, apierrors.NewConflict(key.resource, meta.Name, errors.New("the object has been modified"))
	case after.Term < before.Term,
		after.Term == before.Term && after.Holder != "" && (after.Holder != before.Holder || after.Nonce != before.Nonce):
		return nil, invalid("leader", "a new holder needs a higher term")
	case len(after.Addresses) > 16:
		return nil, invalid("leader.addresses", "must have at most 16 items")
	}

	if current.json == nil {
		meta.UID, meta.Namespace, meta.CreationTimestamp = uuid.NewUUID(), key.namespace, metav1.Now()
		if s.revision == 1 {
			// The test's own AppState has had no predecessor, so its first term or lock need not wait.
			meta.CreationTimestamp.Time = meta.CreationTimestamp.Add(-time.Second)
		}
	}
	cleared := slices.Equal(meta.ManagedFields, []metav1.ManagedFieldsEntry{{}})
	if meta.ResourceVersion, meta.ManagedFields = strconv.Itoa(next.number), nil; !cleared && key.resource != kube.AppStates.GroupResource() {
		meta.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: v1alpha1.FieldManager, Time: new(metav1.Now())}}
	}
	meta.Generation++
	var err error
	if members["metadata"], err = json.Marshal(meta); err != nil {
		return nil, err
	}
	if next.json, err = json.Marshal(members); err != nil {
		return nil, err
	}
	if !dryRun {
		s.replace(key, next)
	}
	return next.json, nil
}

func (s *server) delete(key objectKey, body []byte) error {
	current := s.latest(key)
	for name, actual := range map[string]string{"uid": string(current.head.Metadata.UID), "resourceVersion": current.head.Metadata.ResourceVersion} {
		if wanted := gjson.GetBytes(body, "preconditions."+name); wanted.Exists() && wanted.Str != actual {
			return apierrors.NewConflict(key.resource, key.name, errors.New("a precondition failed"))
		}
	}
	s.replace(key, &revision{number: s.revision + 1, last: current.head, replaced: make(chan struct{})})
	return nil
}

func (s *server) replace(key objectKey, next *revision) {
	current := s.latest(key)
	s.revision, s.objects[key], current.next = next.number, next, next
	close(current.replaced)
	s.announce(key, next)
}

func invalid(path, reason string) error {
	return apierrors.NewInvalid(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.Kind).GroupKind(), "test",
		field.ErrorList{field.Forbidden(field.NewPath(path), reason)})
}

// watch streams r if it is newer than from, and then each later revision.
func watch(ctx context.Context, r *revision, from int) io.ReadCloser {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		for ; ; r = r.next {
			if r.number > from {
				r.writeEvent(writer)
			}
			select {
			case <-r.replaced:
			case <-ctx.Done():
				return
			}
		}
	}()
	return reader
}
