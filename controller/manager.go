package controller

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
	"github.com/appstate-dev/appstate/controller/internal/content"
	"github.com/appstate-dev/appstate/controller/internal/history"
	"github.com/appstate-dev/appstate/controller/internal/projector"
	"github.com/appstate-dev/appstate/controller/internal/reconciling"
	"github.com/appstate-dev/appstate/controller/internal/refresh"
	"github.com/appstate-dev/appstate/controller/internal/rollout"
	"github.com/appstate-dev/appstate/controller/internal/stored"
)

// For secure metrics:
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// For the controller's own election:
// +kubebuilder:rbac:namespace=appstate-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=appstate-system,groups=coordination.k8s.io,resources=leases,resourceNames=appstate-controller,verbs=get;update
// +kubebuilder:rbac:namespace=appstate-system,groups="",resources=events,verbs=create;patch

const programName = "appstate-controller"

// run runs the controllers until ctx ends.
func run(ctx context.Context, config *rest.Config, o options) error {
	manager, err := newManager(config, o)
	if err == nil {
		err = setup(ctx, manager, o)
	}
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the AppState CRD is not installed (kubectl apply -k config/crd): %w", err)
	}
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func newManager(config *rest.Config, o options) (ctrl.Manager, error) {
	// The API server's priority and fairness does the throttling.
	config = rest.CopyConfig(config)
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), stored.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	caching, err := cacheOptions(o.namespaces)
	if err != nil {
		return nil, err
	}
	metrics := metricsserver.Options{BindAddress: o.metricsAddress, SecureServing: o.metricsSecure, CertDir: o.metricsCertDir}
	if o.metricsSecure {
		metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	if dir := o.metricsCertDir; dir != "" {
		// The server would silently fall back to a self-signed certificate.
		if _, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")); err != nil {
			return nil, fmt.Errorf("read --metrics-cert-dir: %w", err)
		}
	}
	return ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         caching,
		Client:                        client.Options{FieldOwner: v1alpha1.FieldManager},
		Controller:                    ctrlconfig.Controller{SkipNameValidation: new(true)}, // run may be called again
		Metrics:                       metrics,
		HealthProbeBindAddress:        o.probeAddress,
		LeaderElection:                o.leaderElect,
		LeaderElectionID:              programName,
		LeaderElectionNamespace:       o.ownNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
}

func setup(ctx context.Context, manager ctrl.Manager, o options) error {
	blocks, err := content.NewCache(manager.GetConfig(), content.MaxBytes)
	if err != nil {
		return err
	}
	accounts := &reconciling.Memory[reconciling.Account]{}
	if err := projector.Setup(ctx, manager, blocks, accounts); err != nil {
		return fmt.Errorf("set up the projector: %w", err)
	}
	if err := history.Setup(manager, blocks, accounts); err != nil {
		return fmt.Errorf("set up history: %w", err)
	}
	if o.refresh {
		if err := refresh.Setup(ctx, manager); err != nil {
			return fmt.Errorf("set up refresh: %w", err)
		}
	}
	if o.rollout {
		if err := rollout.Setup(ctx, manager); err != nil {
			return fmt.Errorf("set up rollout: %w", err)
		}
	}
	return errors.Join(manager.AddHealthzCheck("ping", healthz.Ping), manager.AddReadyzCheck("caches", func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		if !manager.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches are not filled yet")
		}
		return nil
	}))
}
