// Package testenv runs a real etcd and kube-apiserver on loopback, with the
// AppState CRD installed, for tests, benchmarks and the demo. It never uses a
// cluster that the environment names.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	typed "github.com/appstate-dev/appstate/client/clientset/versioned/typed/apis/v1alpha1"
)

// Cluster is a running control plane. It has no controllers and no kubelet.
type Cluster struct {
	// Config is an administrator's, without throttling. Copy it before changing it.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string
	// Assets is the directory that holds etcd, kube-apiserver and kubectl.
	Assets string
	// Kube and AppStates are clients made from Config.
	Kube      kubernetes.Interface
	AppStates typed.AppStateV1alpha1Interface

	env *envtest.Environment
	dir string
}

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "hack", "assets.sh")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("the working directory is outside the AppState checkout")
		}
		dir = filepath.Dir(dir)
	}
}

// Assets returns the directory that holds etcd, kube-apiserver and kubectl, and
// installs them first if need be.
func Assets() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	script := exec.CommandContext(context.Background(), filepath.Join(root, "hack", "assets.sh"))
	script.Stderr = os.Stderr
	out, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("find etcd and kube-apiserver: %w", err)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

// Start starts a cluster with the checkout's CRD, and with feature gates such as "Name=false"
// for its API server. The caller stops it.
func Start(featureGates ...string) (*Cluster, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	return StartFrom(root, featureGates...)
}

// StartFrom is Start with the CRD of another source tree, such as a release's.
func StartFrom(root string, featureGates ...string) (c *Cluster, err error) {
	// envtest logs through controller-runtime, which prints a stack trace if it
	// still has no logger 30 seconds after the process started.
	log.SetLogger(logr.Discard())
	c = &Cluster{}
	if c.Assets, err = Assets(); err != nil {
		return nil, err
	}
	if c.dir, err = os.MkdirTemp("", "appstate-cluster-"); err != nil {
		return nil, err
	}
	c.env = &envtest.Environment{
		UseExistingCluster:    new(false),
		BinaryAssetsDirectory: c.Assets,
		CRDInstallOptions: envtest.CRDInstallOptions{
			Paths:   []string{filepath.Join(root, "config", "crd")},
			MaxTime: time.Minute,
		},
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	flags := c.env.ControlPlane.GetAPIServer().Configure()
	for _, gate := range featureGates {
		flags.Append("feature-gates", gate)
	}
	// Without this, an open watch holds up the server's shutdown for a minute.
	flags.Set("shutdown-watch-termination-grace-period", "1s")
	if err := c.connect(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the control plane: %w", err), c.Stop())
	}
	return c, nil
}

func (c *Cluster) connect() (err error) {
	if c.Config, err = c.env.Start(); err != nil {
		return err
	}
	c.Config.QPS = -1
	if c.Kube, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.AppStates, err = typed.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubeconfig = filepath.Join(c.dir, "kubeconfig")
	return os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600)
}

// EtcdURL returns the address of the cluster's etcd.
func (c *Cluster) EtcdURL() *url.URL { return c.env.ControlPlane.Etcd.URL }

// Stop ends the cluster's processes and removes its files.
func (c *Cluster) Stop() error {
	return errors.Join(c.env.Stop(), os.RemoveAll(c.dir))
}

// Kubectl runs kubectl against the cluster, and returns its standard output.
// An error holds its standard error.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	flags := []string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.dir, "cache")}
	cmd := exec.CommandContext(ctx, filepath.Join(c.Assets, "kubectl"), append(flags, args...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, stderr.String())
	}
	return string(out), nil
}
