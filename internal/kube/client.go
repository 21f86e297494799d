// Package kube speaks JSON to the API server about one object, or those that a label selects.
//
// It stands in for client-go's REST client, which throttles itself, resends
// writes without telling, and drops the fields that its Go types lack. Here one
// call is one request, and bodies stay text.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

const (
	defaultTimeout = 10 * time.Second

	wholeObject  = "application/json"
	metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// The resources that the client library uses.
var (
	AppStates  = v1alpha1.SchemeGroupVersion.WithResource("appstates")
	Segments   = v1alpha1.SchemeGroupVersion.WithResource("appstatesegments")
	Heartbeats = v1alpha1.SchemeGroupVersion.WithResource("appstateheartbeats")
	Proposals  = v1alpha1.SchemeGroupVersion.WithResource("appstateproposals")
	Leases     = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
)

// Client makes requests about one named object, or those that a label selects.
type Client struct {
	*connection
	collection url.URL
	timeout    time.Duration
	denials    *denials

	resource        schema.GroupResource
	version         string
	namespace, name string
	dryRun          bool
}

// New returns a client whose requests, other than watches, end after
// config.Timeout, or ten seconds.
func New(config *rest.Config, resource schema.GroupVersionResource, namespace, name string) (*Client, error) {
	if config == nil {
		return nil, errors.New("the REST config is nil")
	}
	if problems := validation.IsDNS1123Label(namespace); problems != nil {
		return nil, fmt.Errorf("namespace %q: %s", namespace, problems[0])
	}
	if problems := validation.IsDNS1123Subdomain(name); problems != nil {
		return nil, fmt.Errorf("name %q: %s", name, problems[0])
	}
	timeout := cmp.Or(config.Timeout, defaultTimeout)
	config = rest.CopyConfig(config)
	config.Timeout = 0
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())

	conn, err := newConnection(config)
	if err != nil {
		return nil, err
	}
	c := &Client{connection: conn, timeout: timeout, namespace: namespace, name: name}
	return c.Of(resource), nil
}

// Of returns a client for the object of the same name in another resource, on the same connection.
func (c *Client) Of(resource schema.GroupVersionResource) *Client {
	other := *c
	other.resource, other.denials, other.collection = resource.GroupResource(), &denials{byVerb: map[string]denial{}}, *c.root
	other.version = resource.Version
	other.collection.Path = path.Join("/", c.root.Path, "apis", resource.Group, resource.Version, "namespaces", c.namespace, resource.Resource)
	return &other
}

// In returns a client for the object of the same name in another namespace, which must be a valid one.
func (c *Client) In(namespace string) *Client {
	other := *c
	other.namespace = namespace
	return other.Of(c.resource.WithVersion(c.version))
}

// Named returns a client for another object of the same resource. The name must be a valid one.
func (c *Client) Named(name string) *Client {
	other := *c
	other.name = name
	return &other
}

// DryRun returns a client whose writes are checked and answered, but not stored.
func (c *Client) DryRun() *Client {
	other := *c
	other.dryRun = true
	return &other
}

// Name returns the object's name.
func (c *Client) Name() string { return c.name }

// Reply is a successful answer.
type Reply struct {
	Body string
	// Date is the server's time, to the second. It is zero if the server gave none.
	Date time.Time
}

// Get reads the object. The read is linearizable.
func (c *Client) Get(ctx context.Context) (Reply, error) {
	return c.call(ctx, request{method: http.MethodGet, name: c.name, accept: wholeObject})
}

// GetMetadata reads the object's metadata alone.
func (c *Client) GetMetadata(ctx context.Context) (Reply, error) {
	return c.call(ctx, request{method: http.MethodGet, name: c.name, accept: metadataOnly})
}

// Create posts the object. The reply holds its metadata alone.
func (c *Client) Create(ctx context.Context, body []byte) (Reply, error) {
	return c.call(ctx, request{method: http.MethodPost, accept: metadataOnly, contentType: wholeObject, body: body})
}

// Put replaces the object. The reply holds its metadata alone.
func (c *Client) Put(ctx context.Context, body []byte) (Reply, error) {
	return c.call(ctx, request{method: http.MethodPut, name: c.name, accept: metadataOnly, contentType: wholeObject, body: body})
}

// PutStrict is Put, but fails with [format.ErrUnsupported] if the server would drop a field.
func (c *Client) PutStrict(ctx context.Context, body []byte) (Reply, error) {
	query := url.Values{"fieldValidation": {metav1.FieldValidationStrict}}
	return c.call(ctx, request{method: http.MethodPut, name: c.name, query: query, accept: metadataOnly, contentType: wholeObject, body: body})
}

// Delete deletes the object, if it meets the preconditions.
func (c *Client) Delete(ctx context.Context, preconditions metav1.Preconditions) error {
	options := metav1.DeleteOptions{Preconditions: &preconditions}
	if c.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	body, err := json.Marshal(options)
	if err == nil {
		_, err = c.call(ctx, request{method: http.MethodDelete, name: c.name, accept: wholeObject, contentType: wholeObject, body: body})
	}
	return err
}

// Patch patches the object. The reply holds all of it.
func (c *Client) Patch(ctx context.Context, kind types.PatchType, body []byte) (Reply, error) {
	return c.call(ctx, request{method: http.MethodPatch, name: c.name, accept: wholeObject, contentType: string(kind), body: body})
}

type request struct {
	method, name        string
	query               url.Values
	accept, contentType string
	body                []byte
}

// verb tells apart the requests that need different rights.
func (r request) verb() string {
	switch {
	case r.query.Has("watch"):
		return "watch"
	case r.query.Has("fieldSelector"), r.query.Has("labelSelector"):
		return "list"
	}
	return r.method
}

func (c *Client) call(ctx context.Context, r request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if r.query == nil {
		r.query = url.Values{}
	}
	// This lets the server stop work on a request that no one waits for any more.
	r.query.Set("timeout", c.timeout.String())
	response, err := c.send(ctx, r)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()

	var body strings.Builder
	if _, err := io.Copy(&body, response.Body); err != nil {
		return Reply{}, fmt.Errorf("read the API server's reply: %w", err)
	}
	if !strings.HasPrefix(body.String(), "{") || !strings.HasSuffix(strings.TrimSpace(body.String()), "}") {
		return Reply{}, errors.New("the API server's reply is not a JSON object")
	}
	return Reply{Body: body.String(), Date: DateOf(response)}, nil
}

// send returns a response only if its status is a success.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	target := c.collection
	target.Path = path.Join(target.Path, r.name)
	if r.body != nil && r.method != http.MethodDelete {
		r.query.Set("fieldManager", v1alpha1.FieldManager)
		if c.dryRun {
			r.query.Set("dryRun", metav1.DryRunAll)
		}
		// Looking for unknown fields costs the server time, and most writes have only those that it sent.
		r.query.Set("fieldValidation", cmp.Or(r.query.Get("fieldValidation"), metav1.FieldValidationIgnore))
	}
	target.RawQuery = r.query.Encode()
	req, err := http.NewRequestWithContext(ctx, r.method, target.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", r.accept)
	if r.body != nil {
		req.Header.Set("Content-Type", r.contentType)
	}
	response, err := c.do(req)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, c.denials.judge(r.verb(), c.failure(r, response))
	}
	c.denials.succeeded(r.verb())
	return response, nil
}
