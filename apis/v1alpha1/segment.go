package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AppStateSegment holds a compressed part of an AppState's packed keys. The client library
// creates and deletes segments, and admission refuses to delete one by hand.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced
// +kubebuilder:metadata:labels="appstate.dev/guarded=true"
// +kubebuilder:metadata:annotations="argocd.argoproj.io/sync-options=Prune=false,Delete=false"
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:metadata:annotations="kustomize.toolkit.fluxcd.io/prune=disabled"
// +kubebuilder:ac:generate=false
type AppStateSegment struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is the AppState's, a dot, and a random part.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// data is the content, in base64. It never changes.
	// +required
	// +kubebuilder:validation:MaxLength=1400000
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a segment never changes"
	Data string `json:"data"`
}

// AppStateSegmentList is a list of AppStateSegments.
//
// +kubebuilder:object:root=true
type AppStateSegmentList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items are the segments.
	Items []AppStateSegment `json:"items"`
}
