// Package v1alpha1 has the custom resources of the group outfit.dev.
//
// +kubebuilder:object:generate=true
// +groupName=outfit.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of every type here.
var GroupVersion = schema.GroupVersion{Group: "outfit.dev", Version: "v1alpha1"}

// RetryAnnotation names a MirroredImage's attempt that is to be made again. On a NodeVersion, each new
// value has the failed nodes tried again.
const RetryAnnotation = "outfit.dev/retry"

// The conditions that kstatus reads.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &MirroredImage{}, &MirroredImageList{}, &NodeVersion{}, &NodeVersionList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
