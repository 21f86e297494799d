package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/plugin/objects"
)

// namespace returns that of -n, or else the context's, the pod's or "default".
func (a *app) namespace() (string, error) {
	namespace, _, err := a.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	return namespace, nil
}

// qualify returns NAMESPACE/NAME, for a message about an AppState that has been opened.
func (a *app) qualify(name string) string {
	namespace, _ := a.namespace() // Opening has read it already.
	return namespace + "/" + name
}

// connection returns the cluster and the namespace that the flags select.
func (a *app) connection() (config *rest.Config, namespace string, err error) {
	if namespace, err = a.namespace(); err != nil {
		return nil, "", err
	}
	if config, err = a.flags.ToRESTConfig(); err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	if config.Host == clientcmd.ClusterDefaults.Server && *a.flags.APIServer == "" && !a.contextNamesCluster() {
		// client-go falls back on localhost:8080, even in a pod if a flag such as
		// --request-timeout is given.
		flagged := config
		if config, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
			return nil, "", errors.New("no cluster is configured: set KUBECONFIG, or give --kubeconfig or --context")
		} else if err != nil {
			return nil, "", fmt.Errorf("read the pod's credentials: %w: the pod needs automountServiceAccountToken", err)
		}
		config.Timeout, config.Impersonate = flagged.Timeout, flagged.Impersonate
	}
	config.QPS, config.UserAgent = -1, programName
	config.WarningHandler = rest.NewWarningWriter(a.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return config, namespace, nil
}

func (a *app) contextNamesCluster() bool {
	raw, err := a.flags.ToRawKubeConfigLoader().RawConfig()
	return err == nil && len(raw.Clusters) > 0 && (raw.CurrentContext != "" || *a.flags.Context != "" || *a.flags.ClusterName != "")
}

// open opens an AppState. The caller closes it.
func (a *app) open(ctx context.Context, name string, opts ...store.Option) (*store.Store, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	config, namespace, err := a.connection()
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, config, namespace, name, opts...)
}

// present is a snapshot, and the defaults beneath its keys.
type present struct {
	*store.Snapshot
	defaults map[string]string
}

// read returns the present state of the keys in a scope, and loads no segment of the others.
func (a *app) read(ctx context.Context, name string, scope store.Option) (p present, err error) {
	st, err := a.open(ctx, name, scope)
	if err != nil {
		return p, err
	}
	defer st.Close()
	o := engine.Of(st).Snapshot().Object()
	// Open has just read from the server. But a key that has expired is removed by a commit
	// before anyone is told that it is gone.
	if p = (present{st.Snapshot(), o.Spec.Defaults}); o.HasExtensions() {
		p.Snapshot, err = st.Refresh(ctx)
	}
	return p, err
}

// objects returns a client for whole objects, after checking the name of the AppState to read.
func (a *app) objects(name string) (*objects.Client, error) {
	config, namespace, err := a.connection()
	if err != nil {
		return nil, err
	}
	if err := checkName(name); err != nil {
		return nil, err
	}
	return objects.New(config, namespace)
}

const fenceVariable = "APPSTATE_FENCE"

// fence returns the fence in the environment if it is this AppState's, or else nil.
func (a *app) fence(name string) (*store.Fence, error) {
	text := os.Getenv(fenceVariable)
	if text == "" {
		return nil, nil
	}
	fence, err := store.ParseFence(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: pass it on as `lead` or `lock` set it", fenceVariable, err)
	}
	namespace, err := a.namespace()
	switch {
	case err != nil || fence.Name != name:
		return nil, err
	case fence.Namespace == namespace:
		return &fence, nil
	case *a.flags.Namespace == "":
		// Most likely lead was given -n and its command was not.
		return nil, usagef("%s is for %s/%s, but the default namespace is %s: say with -n which AppState you mean",
			fenceVariable, fence.Namespace, name, namespace)
	}
	return nil, nil
}

// writer is a store, or a fenced handle of one.
type writer interface {
	store.Client
	engine.Linked
}

// openForWriting opens an AppState, which the caller closes, and returns the handle
// to write through: a fenced one under that AppState's APPSTATE_FENCE.
func (a *app) openForWriting(ctx context.Context, name string, create bool, opts ...store.Option) (*store.Store, writer, error) {
	fence, err := a.fence(name)
	if err != nil {
		return nil, nil, err
	}
	if create && fence == nil {
		opts = append(opts, store.CreateIfMissing())
	}
	st, err := a.open(ctx, name, opts...)
	switch {
	case fence != nil && errors.Is(err, store.ErrNoAppState):
		return nil, nil, fmt.Errorf("%w: %w", store.ErrNotLeader, err)
	case err != nil:
		return nil, nil, err
	case fence != nil:
		return st, st.Fenced(*fence), nil
	}
	return st, st, nil
}

// update runs one transaction on some keys of an AppState.
func (a *app) update(ctx context.Context, name string, create bool, keys []string, change func(*store.Tx) error) error {
	st, handle, err := a.openForWriting(ctx, name, create, store.OnlyKeys(keys...), store.WithLogger(a.noteLogger()))
	if err != nil {
		return err
	}
	defer st.Close()
	return handle.Update(ctx, func(tx *store.Tx) error {
		if err := change(tx); err != nil {
			return fmt.Errorf("update appstate %s/%s: %w", st.Namespace(), name, err)
		}
		return nil
	})
}
