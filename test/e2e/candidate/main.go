// Command candidate prints how long after its start it leads or holds a lock, for the benchmarks in real pods.
//
//	candidate election | lock | client-go
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/appstate-dev/appstate/client/election"
	"github.com/appstate-dev/appstate/client/session"
	"github.com/appstate-dev/appstate/client/store"
)

var started = time.Now()

func main() { log.Fatal(run(context.Background(), os.Args[1], os.Getenv("NAMESPACE"))) }

func work(ctx context.Context) {
	fmt.Println("waited", time.Since(started))
	<-ctx.Done()
}

func run(ctx context.Context, kind, namespace string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	if kind == "client-go" {
		// These are controller-runtime's settings, which include a new identity for each process.
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: work, OnStoppedLeading: func() {}},
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: kind + ".appstate.dev"},
				Client:    coordinationv1.NewForConfigOrDie(config), LockConfig: resourcelock.ResourceLockConfig{Identity: rand.Text()},
			},
		})
		return ctx.Err()
	}
	st, err := store.Open(ctx, config, namespace, kind)
	if err != nil {
		return err
	}
	defer st.Close()
	if kind == "election" {
		return election.Run(ctx, st, election.Config{}, func(ctx context.Context, _ *election.Term) error {
			work(ctx)
			return nil
		})
	}
	return session.Run(ctx, st, session.Config{}, func(ctx context.Context, s *session.Session) error {
		_, err := s.Lock(ctx, "job")
		if err == nil {
			work(ctx)
		}
		return err
	})
}
