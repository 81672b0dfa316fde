package upgrade

// StepArgument follows "agent" on the command line of a node's Job, and is followed by a Step in JSON.
const StepArgument = "upgrade-node"

// Step is what a node's Job does.
type Step struct {
	// Job tells a second run of this very step, as after a reboot, from a new one.
	Job string `json:"job"`
	// Check only fetches and verifies, and changes nothing that runs.
	Check bool `json:"check,omitempty"`

	// Kubernetes is the version, and empty if the node has it already.
	Kubernetes string      `json:"kubernetes,omitempty"`
	Components []Component `json:"components,omitempty"`
	// First upgrades the cluster, rather than one more node.
	First bool `json:"first,omitempty"`
	// Configuration is kubeadm's, for a control-plane node to pull its images by.
	Configuration string `json:"configuration,omitempty"`
	// WithoutDNS means that the cluster doesn't have kubeadm's CoreDNS, which kubeadm checks all the same.
	WithoutDNS bool `json:"without_dns,omitempty"`

	Image        string   `json:"image,omitempty"`
	ImageCommand []string `json:"image_command,omitempty"`
}
