package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeVersionName is the name of a cluster's only NodeVersion.
const NodeVersionName = "cluster"

// ConditionOutdated is true while any node isn't at the target.
const ConditionOutdated = "Outdated"

// NodeVersion is what every node of the cluster should run. `outfit cluster upgrade` validates and writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=outfit
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="the only NodeVersion is named cluster"
// +kubebuilder:printcolumn:name=Kubernetes,type=string,JSONPath=.spec.kubernetesClusterVersion
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=.spec.imageVersion
// +kubebuilder:printcolumn:name=Outdated,type=string,JSONPath=`.status.conditions[?(@.type=="Outdated")].status`
// +kubebuilder:printcolumn:name=Paused,type=boolean,JSONPath=.spec.paused
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message
type NodeVersion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec NodeVersionSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status NodeVersionStatus `json:"status,omitzero"`
}

// NodeVersionList is a list of NodeVersions.
//
// +kubebuilder:object:root=true
type NodeVersionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []NodeVersion `json:"items"`
}

// NodeVersionSpec is the target.
//
// +kubebuilder:validation:XValidation:rule="!has(self.kubernetesComponentsReference) || has(self.kubernetesClusterVersion)",message="components need a kubernetesClusterVersion"
// +kubebuilder:validation:XValidation:rule="!has(self.image) || has(self.imageVersion)",message="an image needs an imageVersion"
type NodeVersionSpec struct {
	// Image is the reference that nodes are switched to. Without it, their image is left alone.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^[^\s-]\S*$`
	Image string `json:"image,omitempty"`

	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	ImageVersion string `json:"imageVersion,omitempty"`

	// ImageCommand switches a node to the image, which is its last argument. The default is bootc switch.
	//
	// +optional
	// +listType=atomic
	ImageCommand []string `json:"imageCommand,omitempty"`

	// KubernetesComponentsReference names a ConfigMap in kube-system. Without it, kubelets are left alone.
	//
	// +optional
	// +kubebuilder:validation:Pattern=`^outfit-components-[0-9a-f]{32}$`
	KubernetesComponentsReference string `json:"kubernetesComponentsReference,omitempty"`

	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^v(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)([-+][0-9A-Za-z.+-]+)?$`
	KubernetesClusterVersion string `json:"kubernetesClusterVersion,omitempty"`

	// ForcedFrom is the newest version that the cluster had when the version rule was overridden. Without it,
	// no node is taken to an older version, nor the control plane more than a minor ahead.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=128
	ForcedFrom string `json:"forcedFrom,omitempty"`

	// Budget is how many workers are upgraded at once.
	//
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	Budget int `json:"budget,omitempty"`

	// Paused lets the nodes in hand finish, and starts no other.
	//
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// NodeVersionStatus has each node in one of its lists.
type NodeVersionStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Message says what is happening, or what holds the rollout up.
	//
	// +optional
	Message string `json:"message,omitempty"`
	// +optional
	UpToDate []string `json:"upToDate,omitempty"`
	// +optional
	Outdated []string `json:"outdated,omitempty"`
	// +optional
	Upgrading []string `json:"upgrading,omitempty"`
	// +optional
	Failed []string `json:"failed,omitempty"`
	// ActiveClusterVersionUpgrade means that some node has yet to reach kubernetesClusterVersion.
	//
	// +optional
	ActiveClusterVersionUpgrade bool `json:"activeClusterVersionUpgrade"`
	// SpentForce says which forcedFrom has been carried out, so that it doesn't undo a later upgrade by hand.
	//
	// +optional
	SpentForce string `json:"spentForce,omitempty"`
	// LastHandledRetry is the value of outfit.dev/retry that the lists allow for.
	//
	// +optional
	LastHandledRetry string `json:"lastHandledRetry,omitempty"`
}
