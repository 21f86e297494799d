package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AppStateHeartbeat shows that one session of an AppState is alive. The client library
// creates, renews and deletes heartbeats, and deleting one by hand ends its session.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced
// +kubebuilder:metadata:labels="appstate.dev/guarded=true"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:ac:generate=false
type AppStateHeartbeat struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is the AppState's, a dot, and the session's id.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// beat is a random text that each renewal replaces.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	Beat string `json:"beat,omitempty"`
}

// AppStateHeartbeatList is a list of AppStateHeartbeats.
//
// +kubebuilder:object:root=true
type AppStateHeartbeatList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the heartbeats.
	Items []AppStateHeartbeat `json:"items"`
}
