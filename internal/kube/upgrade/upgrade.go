// Package upgrade decides whether a cluster may be upgraded, and which node goes next.
package upgrade

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
)

// maxSkew is how many minors a kubelet may be behind the control plane.
const maxSkew = 3

// Request is what the user asks for. A part with no version is skipped.
type Request struct {
	Kubernetes version.Version
	Image      ImageVersion
	// NoComponents and NoImage say why those can't be found.
	NoComponents, NoImage string
	Force                 bool
}

// Outcome is what becomes of a part.
type Outcome string

// The outcomes.
const (
	Skipped Outcome = "skipped"
	Current Outcome = "current"
	Proceed Outcome = "upgrade"
	Refused Outcome = "refused"
)

// TargetDecision is the decision on Kubernetes, or on the node image.
type TargetDecision struct {
	Outcome Outcome `json:"outcome"`
	From    string  `json:"from,omitempty"`
	To      string  `json:"to,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	// Steps would get there, if the jump is refused.
	Steps []string `json:"steps,omitempty"`
	// Overrides are the reasons that --force sets aside.
	Overrides []string `json:"overrides,omitempty"`
	// ForcedFrom is the newest version in the cluster, if one of those is the version rule.
	ForcedFrom string `json:"-"`
}

// Decision has both parts, which are judged separately.
type Decision struct {
	Kubernetes TargetDecision `json:"kubernetes"`
	Image      TargetDecision `json:"image"`
}

// Writes reports whether either part goes ahead.
func (d Decision) Writes() bool { return d.Kubernetes.Outcome == Proceed || d.Image.Outcome == Proceed }

// Refuses reports whether either part is refused.
func (d Decision) Refuses() bool {
	return d.Kubernetes.Outcome == Refused || d.Image.Outcome == Refused
}

// OnlyRefuses reports whether a part is refused and none goes ahead, in which case nothing else is written either.
func (d Decision) OnlyRefuses() bool { return d.Refuses() && !d.Writes() }

// Decide judges a request against a cluster as it is.
func Decide(c Cluster, r Request) Decision {
	d := Decision{TargetDecision{Outcome: Skipped}, TargetDecision{Outcome: Skipped}}
	if !r.Kubernetes.IsZero() {
		d.Kubernetes = c.judgeKubernetes(r.Kubernetes).finish(c, r.NoComponents, r.Force)
	}
	if !r.Image.Version.IsZero() {
		d.Image = c.judgeImage(r.Image).finish(c, r.NoImage, r.Force)
	}
	return d
}

// finish applies what both parts share. Until then, Overrides has the objections.
func (h TargetDecision) finish(c Cluster, missing string, force bool) TargetDecision {
	if h.Outcome == Current && !force {
		return h
	} else if h.Outcome == Current {
		h.Overrides = []string{"the same version is nothing to do"}
	}
	if busy := c.UnderWay(); len(busy) > 0 {
		h.Overrides = append(h.Overrides, "an upgrade is under way, on "+text.Some(busy))
	}
	switch {
	case len(h.Overrides) > 0 && !force:
		return TargetDecision{Outcome: Refused, From: h.From, To: h.To, Reason: strings.Join(h.Overrides, "; "), Steps: h.Steps}
	case missing != "":
		return TargetDecision{Outcome: Refused, From: h.From, To: h.To, Reason: missing}
	default:
		h.Outcome = Proceed
		h.Steps = nil
		return h
	}
}

func (c Cluster) judgeKubernetes(to version.Version) TargetDecision {
	h := TargetDecision{From: Text(c.ControlPlane), To: Text(to)}
	newest := c.newestServer()
	var ahead, behind, stale []string
	for _, n := range c.Nodes {
		switch {
		case n.Kubelet.IsZero():
		case Compare(n.Kubelet, to) > 0:
			ahead = append(ahead, n.Name)
		case n.Kubelet.Minor()+maxSkew < to.Minor():
			stale = append(stale, n.Name)
		case Compare(n.Kubelet, to) < 0:
			behind = append(behind, n.Name)
		}
		if !n.Kubelet.IsZero() && Compare(n.Kubelet, newest) > 0 {
			newest = n.Kubelet
		}
	}
	same := Compare(c.ControlPlane, to) == 0
	targeted := c.Target.Components != "" && Compare(c.Target.Kubernetes, to) == 0
	reached := same && Compare(newest, to) == 0 && len(behind)+len(stale) == 0
	if reached || targeted && (!c.Target.ForcedFrom.IsZero() || Compare(newest, to) <= 0) {
		h.Outcome = Current
	}
	if !same {
		h.Overrides, h.Steps = versionRule(c.ControlPlane, to)
	}
	if server := c.newestServer(); len(h.Overrides) == 0 && Compare(server, to) > 0 {
		h.Overrides, _ = versionRule(server, to)
	}
	if len(ahead) > 0 {
		h.Overrides = append(h.Overrides, fmt.Sprintf("the kubelet on %s would be ahead of the control plane", text.Some(ahead)))
	}
	if len(h.Overrides) > 0 {
		h.ForcedFrom = Text(newest)
	}
	if len(stale) > 0 && !same {
		h.Overrides = append(h.Overrides, fmt.Sprintf("the kubelet on %s would be more than three minors behind the control plane",
			text.Some(stale)))
	}
	if h.Outcome == Current {
		h.Overrides = nil
		h.Steps = nil
	}
	return h
}

func (c Cluster) judgeImage(to ImageVersion) TargetDecision {
	h := TargetDecision{To: to.String()}
	from := c.ImageVersion()
	switch {
	case from.Version.IsZero(): // nothing says what the nodes run, so any version is a start
		return h
	case from == to:
		h.Outcome = Current
	default:
		h.Overrides, h.Steps = versionRule(from.Version, to.Version)
	}
	h.From = from.String()
	return h
}
