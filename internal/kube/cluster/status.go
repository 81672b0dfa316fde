package cluster

import (
	"context"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

// noOperator is the message of a rollout that no operator has seen.
const noOperator = "no operator has taken it up; install the chart with upgrades.enabled=true"

// Status is how far a cluster is.
type Status struct {
	Context      string `json:"context"`
	ControlPlane string `json:"control_plane"`
	// Kubernetes, Image and ImageVersion are the targets.
	Kubernetes   string `json:"kubernetes,omitempty"`
	Image        string `json:"image,omitempty"`
	ImageVersion string `json:"image_version,omitempty"`
	UnderWay     bool   `json:"under_way"`
	Paused       bool   `json:"paused"`
	// Message says what is happening, or what holds the upgrade up.
	Message string       `json:"message,omitempty"`
	Nodes   []NodeStatus `json:"nodes"`
}

// NodeStatus is one node's part of a Status.
type NodeStatus struct {
	Name         string            `json:"name"`
	ControlPlane bool              `json:"control_plane"`
	Ready        bool              `json:"ready"`
	Cordoned     bool              `json:"cordoned"`
	Kubelet      string            `json:"kubelet"`
	ImageVersion string            `json:"image_version,omitempty"`
	State        upgrade.NodeState `json:"state"`
	Reason       string            `json:"reason,omitempty"`
}

// Status reads the nodes themselves, and so is right without an operator too.
func (c *Cluster) Status(ctx context.Context) (*Status, error) {
	p, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	s := &Status{
		Context:      c.Context,
		ControlPlane: upgrade.Text(p.ControlPlane),
		Kubernetes:   upgrade.Text(p.Target.Kubernetes),
		Image:        p.Target.Image,
		ImageVersion: p.Target.ImageVersion,
		UnderWay:     len(p.UnderWay()) > 0,
		Paused:       p.Target.Paused,
		Nodes:        []NodeStatus{},
	}
	if s.UnderWay && p.stored != nil && isObserved(p.stored) {
		s.Message = p.stored.Status.Message
	} else if s.UnderWay {
		s.Message = noOperator
	}
	for _, n := range p.Nodes {
		state := p.Target.StateOf(n)
		if state == upgrade.UpToDate && p.Target.Components == "" && upgrade.Compare(n.Kubelet, p.ControlPlane) < 0 {
			state = upgrade.Outdated
		}
		s.Nodes = append(s.Nodes, NodeStatus{
			Name:         n.Name,
			ControlPlane: n.ControlPlane,
			Ready:        n.Ready,
			Cordoned:     n.Cordoned,
			Kubelet:      upgrade.Text(n.Kubelet),
			ImageVersion: n.ImageVersion,
			State:        state,
			Reason:       n.Mark.Reason,
		})
	}
	return s, nil
}

func isObserved(stored *api.NodeVersion) bool {
	return stored.Status.ObservedGeneration == stored.Generation && stored.Status.LastHandledRetry == stored.Annotations[api.RetryAnnotation]
}
