package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AppStateProposal carries one process's waiting writes to the process that commits for all
// writers of an AppState. The client library creates and deletes proposals. They hold no state, and
// deleting one by hand only delays its writes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced
// +kubebuilder:metadata:labels="appstate.dev/guarded=true"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:ac:generate=false
type AppStateProposal struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is the AppState's, a dot, and a random text.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// sealed holds the writes, encrypted with a key that is in the AppState.
	// +optional
	// +kubebuilder:validation:MaxLength=131072
	Sealed string `json:"sealed,omitempty"`
}

// AppStateProposalList is a list of AppStateProposals.
//
// +kubebuilder:object:root=true
type AppStateProposalList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the proposals.
	Items []AppStateProposal `json:"items"`
}
