package format

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzAnyLeaseCanBeWaitedOutAndTaken(f *testing.F) {
	f.Add("default/shop/uid/7/abc", "abc", "15000")
	f.Add("", "", "9223372036854775807")
	f.Add("////", "mine", "-1")
	f.Fuzz(func(t *testing.T, fence, released, duration string) {
		found := &Lease{}
		found.Annotations = map[string]string{fenceAnnotation: fence, releasedAnnotation: released, durationAnnotation: duration}
		require.True(t, found.Duration() >= 0 && found.Duration() <= MaxLeaseDuration, found.Duration())
		require.False(t, found.Released() && released == "")

		taken := found.HeldBy(Claim{Fence: Fence{Namespace: "default", Name: "shop", UID: "uid", Term: 1, Nonce: "mine"}, LeaseDuration: time.Second})
		require.Equal(t, "mine", taken.Nonce())
		require.Equal(t, time.Second, taken.Duration())
		require.False(t, taken.Released())
		require.True(t, taken.Release().Released())
	})
}

// The files in testdata are what users have stored, and never change.
func TestStoredLeasesAndHeartbeatsTellWhenTheyWereWritten(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		return string(text)
	}
	lease, err := DecodeLease(read("lease-2.json"))
	require.NoError(t, err)
	assert.Equal(t, "CT9QWcXSMGMgvDf-", lease.Presence())
	taken := time.Date(2026, 12, 31, 22, 1, 21, 0, time.UTC)
	assert.False(t, lease.Written().LongPast(lease.Duration(), taken.Add(75*time.Second)))
	assert.True(t, lease.Written().LongPast(lease.Duration(), taken.Add(76*time.Second)))
	lease.CreationTimestamp.Time = taken.Add(time.Hour)
	assert.False(t, lease.Written().LongPast(lease.Duration(), taken.Add(time.Hour)), "it has just been restored")
	assert.Equal(t, taken.Add(time.Second), DecodeHeartbeat("shop", read("heartbeat-2.json")).Written.UTC())
}
