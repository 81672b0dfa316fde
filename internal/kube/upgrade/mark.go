package upgrade

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// Phase is how far a node is. One that is left alone has none.
type Phase string

// The phases, in their order.
const (
	Checking  Phase = "checking"
	Checked   Phase = "checked"
	Draining  Phase = "draining"
	Upgrading Phase = "upgrading"
	Returning Phase = "returning"
	Failed    Phase = "failed"
)

// Mark is kept on the node itself, so that one write both cordons it and says whose cordon that is.
type Mark struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since"`
	// Target is the ID of the Target that the mark is for.
	Target string `json:"target"`
	// Cordoned means that the cordon is Outfit's.
	Cordoned bool   `json:"cordoned,omitempty"`
	Job      string `json:"job,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Kubernetes, Image and ImageVersion are what its Job takes it to.
	Kubernetes   string `json:"kubernetes,omitempty"`
	Image        string `json:"image,omitempty"`
	ImageVersion string `json:"imageVersion,omitempty"`
}

// IsOut reports whether the node is out of service for its step.
func (m Mark) IsOut() bool {
	return m.Phase == Draining || m.Phase == Upgrading || m.Phase == Returning
}

func jobName(node string, m Mark) string {
	sum := sha256.Sum256(fmt.Appendln(nil, node, m.Target, m.Since.UnixNano()))
	return fmt.Sprintf("outfit-%s-%s-%x", m.Phase, stage.NamePart(node), sum[:5])
}
