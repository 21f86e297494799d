package v1alpha1_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/testing/testenv"
)

const (
	protectionRefusal = "deleting this AppState would lose its state"
	owned             = `metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "1"}]}`
)

// follow runs the command with which a refusal ends.
func follow(t *testing.T, c *testenv.Cluster, refusal error) {
	t.Helper()
	_, command, found := strings.Cut(refusal.Error(), "run: ")
	require.True(t, found, refusal)
	lift := exec.CommandContext(t.Context(), "sh", "-c", command)
	lift.Env = []string{"PATH=" + c.Assets + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "KUBECONFIG=" + c.Kubeconfig}
	out, err := lift.CombinedOutput()
	require.NoError(t, err, string(out))
}

// newPackedShop has one key, which is in a segment.
func newPackedShop(t *testing.T) (shop, *store.Store) {
	s := newShop(t, `spec: {packed: [jobs/]}`, "create")
	st, err := store.Open(t.Context(), cluster(t).Config, s.namespace, "shop")
	require.NoError(t, err)
	t.Cleanup(st.Close)
	_, err = st.Put(t.Context(), "jobs/1", []byte("x"))
	require.NoError(t, err)
	require.NoError(t, st.Compact(t.Context()))
	return s, st
}

func (s shop) delete() error { return s.client.Delete(s.t.Context(), "shop", metav1.DeleteOptions{}) }

func TestAnAppStateWithStateGoesOnlyAfterTheCommandInTheRefusal(t *testing.T) {
	packed, _ := newPackedShop(t)
	ownedButProtected := newShop(t, `spec: {protected: true}`, "create")
	ownedButProtected.patch("owner", owned)
	for lost, s := range map[string]shop{
		"has 2 written keys":    newShop(t, `data: {k: v}, binaryData: {b: /w==}`, "create"),
		"has 1 written key.":    packed,
		"spec.protected is set": ownedButProtected,
	} {
		uid := s.get().UID
		assert.ErrorContains(t, s.send(declared, "replace", "--force"), protectionRefusal)
		assert.ErrorContains(t, s.client.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), "appstate shop --type")
		err := s.delete()
		require.ErrorContains(t, err, lost)
		assert.ErrorContains(t, err, "kubectl appstate export -n "+s.namespace+" shop > shop.json")
		assert.Equal(t, uid, s.get().UID)

		follow(t, cluster(t), err)
		assert.NoError(t, s.delete())
	}
}

func TestAnAppStateWithNothingToLoseOrWithAnOwnerIsDeletedFreely(t *testing.T) {
	assert.NoError(t, newShop(t, declared, "apply").delete())
	assert.NoError(t, newShop(t, `leader: {term: 3}`, "create").delete())
	assert.NoError(t, newShop(t, `spec: {protected: false}, data: {k: v}`, "create").delete())

	s := newShop(t, `data: {k: v}`, "create")
	s.patch("owner", owned)
	assert.NoError(t, s.delete())

	s, st := newPackedShop(t)
	require.NoError(t, st.Delete(t.Context(), "jobs/1"))
	assert.NoError(t, s.delete())
}

func TestASegmentIsDeletedByHandOnlyAfterTheCommandInTheRefusal(t *testing.T) {
	s, _ := newPackedShop(t)
	deleteAll := func() error {
		_, err := cluster(t).Kubectl(t.Context(), "", "delete", "appstatesegments", "--all", "-n", s.namespace)
		return err
	}
	err := deleteAll()
	require.ErrorContains(t, err, "could lose packed keys of the AppState shop")
	assert.Error(t, cluster(t).AppStates.RESTClient().Delete().Namespace(s.namespace).Resource("appstatesegments").Do(t.Context()).Error())
	follow(t, cluster(t), err)
	assert.NoError(t, deleteAll())
}

func TestProtectionDoesNotHoldUpTheDeletionOfANamespace(t *testing.T) {
	s, _ := newPackedShop(t)
	s.patch("git", `spec: {protected: true}`)
	require.NoError(t, cluster(t).Kube.CoreV1().Namespaces().Delete(t.Context(), s.namespace, metav1.DeleteOptions{}))
	// The namespace controller repeats these requests until they succeed.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		for _, resource := range []string{"appstatesegments", "appstates"} {
			assert.NoError(c, cluster(t).AppStates.RESTClient().Delete().Namespace(s.namespace).Resource(resource).Do(t.Context()).Error())
		}
	}, testenv.Patience, testenv.Poll)
}

func TestEachCRDIsDeletedOnlyAfterTheCommandInTheRefusal(t *testing.T) {
	for crd, lost := range map[string]string{"appstates": "all state", "appstatesegments": "the packed keys", "appstateheartbeats": "the sessions"} {
		kubectl := func(args ...string) error {
			_, err := cluster(t).Kubectl(t.Context(), "", append([]string{args[0], "crd", crd + ".appstate.dev"}, args[1:]...)...)
			return err
		}
		err := kubectl("delete", "--dry-run=server")
		require.ErrorContains(t, err, "would lose "+lost)
		follow(t, cluster(t), err)
		assert.NoError(t, kubectl("delete", "--dry-run=server"))
		require.NoError(t, kubectl("annotate", "appstate.dev/allow-deletion-"))
	}
}
