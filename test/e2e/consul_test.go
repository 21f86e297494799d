//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestShellAppsTakeTurnsAtAConsulLockThroughTheirSidecars(t *testing.T) {
	w, readme := example(t, "consul")
	readme.run("| kubectl apply", "apply -f examples", "rollout status")
	// Each pod has sold at least three.
	w.await(readme.command("logs")+` | cut -d ' ' -f 1 | sort | uniq -c`, `(\s*([3-9]|\d\d+) \S+){2}`)

	tickets := map[int]bool{}
	for _, match := range regexp.MustCompile(`sold ticket (\d+)`).FindAllStringSubmatch(readme.run("logs"), -1) {
		ticket, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		require.False(t, tickets[ticket], "ticket %d was sold twice", ticket)
		tickets[ticket] = true
	}
	sold, err := strconv.Atoi(readme.run("get tickets"))
	require.NoError(t, err)
	assert.GreaterOrEqual(t, len(tickets), 6)
	assert.GreaterOrEqual(t, sold, len(tickets))
	for _, pod := range w.pods("tickets") {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
		assert.Zero(t, pod.Status.InitContainerStatuses[0].RestartCount)
	}
	readme.run("protected", "delete -f examples", "| kubectl delete")
}

// serviceClient returns a Consul client whose connections go to any ready endpoint of the Service
// kv, as they would through kube-proxy, which the one-node cluster lacks.
func serviceClient(w *world) *api.Client {
	secret, err := w.kube.CoreV1().Secrets(w.namespace).Get(interrupted, "kv", metav1.GetOptions{})
	require.NoError(w.t, err)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		list, err := w.kube.DiscoveryV1().EndpointSlices(w.namespace).List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=kv"})
		var ready []string
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					ready = append(ready, fmt.Sprint(endpoint.Addresses[0], ":", *slice.Ports[0].Port))
				}
			}
		}
		if ready == nil {
			return nil, errors.Join(errors.New("the Service has no ready endpoint"), err)
		}
		return new(net.Dialer).DialContext(ctx, network, ready[rand.IntN(len(ready))])
	}
	client, err := api.NewClient(&api.Config{
		Address: "https://kv:8501", Token: string(secret.Data["tokens"]), TLSConfig: api.TLSConfig{CAPem: secret.Data["tls.crt"]}, Transport: &http.Transport{DialContext: dial},
	})
	require.NoError(w.t, err)
	return client
}

func TestASharedServerIsRolledUnderClientsThatHoldLocksAndCount(t *testing.T) {
	if !*podNetwork {
		t.Skip("its clients must reach the pods")
	}
	w, readme := example(t, "consul-shared")
	readme.run("openssl req", "create secret", "| kubectl apply", "apply -f examples", "rollout status")
	w.await(`kubectl get endpointslices -o 'jsonpath={.items[*].endpoints[*].conditions.ready}'`, "true true")

	var (
		clients errgroup.Group
		rolled  atomic.Bool
	)
	for key, ttl := range map[string]string{"with-ttl": "15s", "without-ttl": ""} {
		client := serviceClient(w)
		options := &api.LockOptions{Key: key + "/lock", SessionTTL: ttl}
		if ttl == "" {
			var err error
			options.Session, _, err = client.Session().Create(&api.SessionEntry{}, nil)
			require.NoError(t, err)
		}
		lock, err := client.LockOpts(options)
		require.NoError(t, err)
		lost, err := lock.Lock(nil)
		require.NoError(t, err)
		clients.Go(func() error {
			var index uint64
			for count := 1; !rolled.Load() || count < 10; count++ {
				// A connection may be closed just as it is used, so a write is judged by reading it back.
				_, _, writeErr := client.KV().CAS(&api.KVPair{Key: key + "/count", Value: []byte(strconv.Itoa(count)), ModifyIndex: index}, nil)
				stored, _, err := client.KV().Get(key+"/count", nil)
				switch {
				case err != nil:
					return err
				case writeErr != nil && stored != nil && stored.ModifyIndex == index:
					count--
				case stored == nil || string(stored.Value) != strconv.Itoa(count):
					return fmt.Errorf("%s: increment %d is lost: %v", key, count, stored)
				}
				index = stored.ModifyIndex
				select {
				case <-lost:
					return fmt.Errorf("%s: the lock is lost", key)
				case <-time.After(100 * time.Millisecond):
				}
			}
			return lock.Unlock()
		})
	}
	old := w.pods("kv")
	readme.run("rollout restart", "rollout status")
	w.run("kubectl wait --for delete --timeout 2m pod/" + old[0].Name + " pod/" + old[1].Name)
	rolled.Store(true)
	require.NoError(t, clients.Wait())
	readme.run("protected", "delete -f examples", "delete secret", "| kubectl delete")
}
