package format

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// The labels by which one watch can follow many heartbeats or proposals.
const (
	partOfLabel  = "appstate.dev/of"
	sessionLabel = "appstate.dev/session"
)

var sessionID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// IsSessionID reports whether a text is a UUID in lower case.
func IsSessionID(text string) bool { return sessionID.MatchString(text) }

// HeartbeatName returns the name of a session's heartbeat.
func HeartbeatName(appState, session string) string { return appState + "." + session }

// NewHeartbeat returns the body of the request that creates a session's heartbeat.
func NewHeartbeat(appState string, uid types.UID, session string) []byte {
	meta := partMetadata(appState, uid, HeartbeatName(appState, session))
	meta.Labels[sessionLabel] = session
	body, err := json.Marshal(v1alpha1.AppStateHeartbeat{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "AppStateHeartbeat"}, ObjectMeta: meta,
	})
	must(err)
	return body
}

// partMetadata returns the metadata of a heartbeat or a proposal, which goes when its AppState does.
func partMetadata(appState string, uid types.UID, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            name,
		Labels:          map[string]string{partOfLabel: appState},
		OwnerReferences: []metav1.OwnerReference{OwnerReference(appState, uid)},
	}
}

// RenewalPatch returns a merge patch that changes a heartbeat. Unless it is to leave a [WriteTime],
// it also clears managedFields, which are over a third of what a renewal adds to etcd.
func RenewalPatch(stamped bool) []byte {
	if stamped {
		return fmt.Appendf(nil, `{"beat":%q}`, rand.Text()[:13])
	}
	return fmt.Appendf(nil, `{"metadata":{"managedFields":[{}]},"beat":%q}`, rand.Text()[:13])
}

// HeartbeatSelector returns the label selector for the heartbeats of these sessions of an
// AppState, or of all its sessions if none is given.
func HeartbeatSelector(appState string, sessions ...string) string {
	selector := partOfLabel + "=" + appState
	if len(sessions) > 0 {
		selector += fmt.Sprintf(",%s in (%s)", sessionLabel, strings.Join(sessions, ","))
	}
	return selector
}

// Heartbeat is what matters of a stored AppStateHeartbeat.
type Heartbeat struct {
	// Session is empty if the object is not named as a heartbeat of the AppState.
	Session         string
	ResourceVersion string
	Created         time.Time
	Written         WriteTime
}

// DecodeHeartbeat reads a stored heartbeat. It goes by the name, which admission checks,
// and not by the labels, which any app can give to its own objects.
func DecodeHeartbeat(appState, object string) (h Heartbeat) {
	var meta metav1.ObjectMeta
	if json.Unmarshal([]byte(gjson.Get(object, "metadata").Raw), &meta) != nil {
		return h
	}
	if id, ok := strings.CutPrefix(meta.Name, appState+"."); ok && IsSessionID(id) {
		h.Session = id
	}
	h.ResourceVersion, h.Created, h.Written = meta.ResourceVersion, meta.CreationTimestamp.Time, writeTimeOf(&meta)
	return h
}
