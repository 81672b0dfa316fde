package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A MirroredImage's own conditions.
const (
	// ConditionVulnerable is true while a digest is served that the gate would now refuse, and unknown while one can't be judged.
	ConditionVulnerable = "Vulnerable"
	// ConditionPolicyOverruled is true while spec.policy is looser than the operator allows.
	ConditionPolicyOverruled = "PolicyOverruled"
)

// MirroredImage takes digests of one upstream repository through the gate, into mirror/<namespace>/<name>.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=mi,categories=outfit
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label, and so can't be longer than 63 characters"
// +kubebuilder:printcolumn:name=Upstream,type=string,JSONPath=.spec.upstream
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Served,type=string,JSONPath=.status.served
// +kubebuilder:printcolumn:name=Vulnerable,type=string,JSONPath=`.status.conditions[?(@.type=="Vulnerable")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message
// +kubebuilder:printcolumn:name=Repository,type=string,JSONPath=.status.repository,priority=1
type MirroredImage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec MirroredImageSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status MirroredImageStatus `json:"status,omitzero"`
}

// MirroredImageList is a list of MirroredImages.
//
// +kubebuilder:object:root=true
type MirroredImageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []MirroredImage `json:"items"`
}

// MirroredImageSpec is what should be served.
type MirroredImageSpec struct {
	// Upstream is a repository, with no tag or digest. Docker's defaults apply.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="upstream can't be changed; make another MirroredImage"
	// +kubebuilder:validation:XValidation:rule="self.matches('^(([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|[[][a-fA-F0-9:]+[]])(:[0-9]+)?/)?[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*$')",message="upstream is a repository such as docker.io/library/nginx, with no scheme, tag or digest"
	Upstream string `json:"upstream"`

	// Digests are mirrored each by itself. One that is taken out is removed from the registry once no pod uses it.
	//
	// +optional
	// +listType=map
	// +listMapKey=digest
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:XValidation:rule="self.all(a, !has(a.tag) || self.exists_one(b, has(b.tag) && b.tag == a.tag))",message="a tag can name only one digest"
	Digests []Digest `json:"digests,omitempty"`

	// Policy tightens the operator's. It loosens it only if the operator allows that.
	//
	// +optional
	Policy Policy `json:"policy,omitzero"`

	// PullSecrets hold logins for the upstream registry.
	//
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	PullSecrets []PullSecret `json:"pullSecrets,omitempty"`
}

// Digest is one image.
//
// +kubebuilder:validation:XValidation:rule="!has(self.tag) || !self.tag.matches('^(keep|sha256)-[0-9a-f]+$') || self.tag.split('-')[1] == self.digest.split(':')[1]",message="a tag keep-<hex> or sha256-<hex> can name only the digest with that hex"
// +kubebuilder:validation:XValidation:rule="!has(self.tag) || !self.tag.matches('^sha256-[0-9a-f]{64}[.](sig|att|sbom)$')",message="that tag is where cosign keeps an attachment"
type Digest struct {
	// Digest is that of a manifest or an index.
	//
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	Digest string `json:"digest"`

	// Tag is what the mirror lists it under, and what pods may name it by.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][A-Za-z0-9._-]*$`
	Tag string `json:"tag,omitempty"`
}

// Policy is what an object's images must pass.
type Policy struct {
	// RejectAtOrAbove is low, medium, high or critical, in any letter case.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['low', 'medium', 'high', 'critical']",message="the severity is one of low, medium, high and critical"
	RejectAtOrAbove string `json:"rejectAtOrAbove,omitempty"`

	// OnlyFixable lets a flaw pass that has no fix.
	//
	// +optional
	OnlyFixable *bool `json:"onlyFixable,omitempty"`

	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Waivers []Waiver `json:"waivers,omitempty"`
}

// Waiver admits findings for a time. Whichever of id, package and path are set must all match.
//
// +kubebuilder:validation:XValidation:rule="has(self.id) || has(self.__package__)",message="a waiver needs an id or a package"
// +kubebuilder:validation:XValidation:rule="!has(self.id) || self.id.lowerAscii() != 'unassessed' || !has(self.__package__) && !has(self.path)",message="an unassessed waiver is for the whole image, and takes no package or path"
// +kubebuilder:validation:XValidation:rule="!has(self.id) || self.id.lowerAscii() != 'end-of-life' || !has(self.__package__) && !has(self.path)",message="an end-of-life waiver is for the whole image, and takes no package or path"
type Waiver struct {
	// ID is a flaw or one of its aliases, "unassessed" or "end-of-life".
	//
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	ID string `json:"id,omitempty"`

	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Package string `json:"package,omitempty"`

	// +optional
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^/`
	Path string `json:"path,omitempty"`

	// Until is the last day on which it holds, in UTC.
	//
	// +kubebuilder:validation:Format=date
	Until string `json:"until"`

	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`\S`
	Reason string `json:"reason"`
}

// PullSecret is a Secret of the type kubernetes.io/dockerconfigjson in the same namespace.
type PullSecret struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`
	Name string `json:"name"`
}

// MirroredImageStatus is what the operator has done and found.
type MirroredImageStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	Message string `json:"message,omitempty"`
	// Repository is the one in the mirror.
	//
	// +optional
	Repository string `json:"repository,omitempty"`
	// Served counts the spec's digests that are, as in 2/3.
	//
	// +optional
	Served string `json:"served,omitempty"`
	// LastHandledRetry is the value of outfit.dev/retry that was last acted on.
	//
	// +optional
	LastHandledRetry string `json:"lastHandledRetry,omitempty"`
	// Attempts counts those ever recorded, so that no two have one name.
	//
	// +optional
	Attempts int64 `json:"attempts,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=digest
	Digests []DigestStatus `json:"digests,omitempty"`
}

// DigestStatus is how far one digest is.
type DigestStatus struct {
	Digest string `json:"digest"`
	// Tag is the one that it is served under, or else the one that it will be.
	//
	// +optional
	Tag  string `json:"tag,omitempty"`
	Scan Scan   `json:"scan"`
	// +optional
	Findings *Findings `json:"findings,omitempty"`
	// Verdict is the reason for the last scan's.
	//
	// +optional
	Verdict string `json:"verdict,omitempty"`
	// Served means that it is confirmed in the mirror, and that the webhook admits it.
	//
	// +optional
	Served bool `json:"served,omitempty"`
	// Retiring means that it has left the spec.
	//
	// +optional
	Retiring bool `json:"retiring,omitempty"`
	// Since is the generation in which it last joined or left the spec.
	//
	// +optional
	Since int64 `json:"since,omitempty"`
	// Unavailable says why the registry or the scanner last gave no answer about it.
	//
	// +optional
	Unavailable string `json:"unavailable,omitempty"`
	// Message says what it waits for.
	//
	// +optional
	Message string `json:"message,omitempty"`
	// WaitsForRegistry means that it is retiring, and that the registry last said that
	// it is part of another image or awaits garbage collection.
	//
	// +optional
	WaitsForRegistry bool `json:"waitsForRegistry,omitempty"`
	// +optional
	Prepare *Attempt `json:"prepare,omitempty"`
	// +optional
	Promotion *Attempt `json:"promotion,omitempty"`
	// +optional
	Cleanup *Attempt `json:"cleanup,omitempty"`
}

// Scan is a digest's verdict. An image that can't be assessed is Rejected.
//
// +kubebuilder:validation:Enum=Pending;Accepted;Rejected
type Scan string

// The verdicts.
const (
	ScanPending  Scan = "Pending"
	ScanAccepted Scan = "Accepted"
	ScanRejected Scan = "Rejected"
)

// Findings are counted over all platforms.
type Findings struct {
	Critical int `json:"critical"`
	High     int `json:"high"`
	Medium   int `json:"medium"`
	Low      int `json:"low"`
	Blocking int `json:"blocking"`
	Waived   int `json:"waived"`
	// Unrated are those that no advisory rates, whatever the policy counts them as.
	//
	// +optional
	Unrated int `json:"unrated,omitempty"`
	// NotAffected are those that don't apply to the image. They are in no other count.
	//
	// +optional
	NotAffected int `json:"notAffected,omitempty"`
}

// Attempt is one try at one stage.
type Attempt struct {
	// WorkflowName is its name, and that of its Job or Workflow.
	WorkflowName string `json:"workflowName"`
	Phase        Phase  `json:"phase"`
	// RetryOf is the attempt that it succeeds.
	//
	// +optional
	RetryOf string `json:"retryOf,omitempty"`
	// Generation is the object's when the attempt was recorded.
	Generation int64 `json:"generation"`
	// Tag is the one that it is given.
	//
	// +optional
	Tag string `json:"tag,omitempty"`
	// Message says why it failed, or why the one before it did.
	//
	// +optional
	Message string `json:"message,omitempty"`
	// Deferrals counts the attempts before it that met an outage.
	//
	// +optional
	Deferrals int `json:"deferrals,omitempty"`
	// NotBefore is the end of its back-off.
	//
	// +optional
	NotBefore *metav1.Time `json:"notBefore,omitempty"`
}

// Phase is how far an attempt is.
//
// +kubebuilder:validation:Enum=Waiting;Pending;Running;Succeeded;Failed
type Phase string

// The phases.
const (
	// PhaseWaiting has no work yet, and awaits its turn.
	PhaseWaiting Phase = "Waiting"
	// PhasePending has its turn, and its work may exist.
	PhasePending   Phase = "Pending"
	PhaseRunning   Phase = "Running"
	PhaseSucceeded Phase = "Succeeded"
	PhaseFailed    Phase = "Failed"
)
