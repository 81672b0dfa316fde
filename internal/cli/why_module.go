package cli

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

type whyReport struct {
	Module module.Reasons `json:"module"`
	failure
}

func (a *app) whyModule(p *project.Project, name string) error {
	reasons, err := module.Why(p, name)
	if err != nil {
		return err
	}
	a.report = &whyReport{Module: reasons}
	a.print(reasonsText(reasons))
	return nil
}

func reasonsText(r module.Reasons) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s %s, from %s\n", r.Name, r.Version, r.Repository)
	for _, demand := range r.Demands {
		fmt.Fprintf(&out, "  %s\n", demandText(demand))
	}
	// Nodes that have it for the same reason share a line.
	var reasons []string
	nodes := map[string][]spec.Name{}
	for _, presence := range r.Nodes {
		reason := presenceText(presence)
		if presence.Instance != r.Name {
			reason = fmt.Sprintf("as %s, %s", presence.Instance, reason)
		}
		if nodes[reason] == nil {
			reasons = append(reasons, reason)
		}
		nodes[reason] = append(nodes[reason], presence.Node)
	}
	for _, reason := range reasons {
		fmt.Fprintf(&out, "on %s: %s\n", text.Some(nodes[reason]), reason)
	}
	if len(reasons) == 0 {
		out.WriteString("on no node\n")
	}
	return out.String()
}

func demandText(d module.Demand) string {
	text := fmt.Sprintf("%s needs %s", d.Author(), d.Constraint)
	if d.Overruled {
		text += " (overruled)"
	}
	return text
}

func presenceText(presence module.Presence) string {
	written := presence.Chain
	switch presence.Cause {
	case wiring.Listed:
		written = "listed in the node's modules"
	case wiring.EveryNode:
		written = "listed in every_node"
	case wiring.Dependency, wiring.Requirement:
	}
	var served []string
	for _, consumer := range presence.Consumers {
		if consumer.Node == presence.Node {
			served = append(served, fmt.Sprintf("%s to %s", consumer.Provision, consumer.Module))
		} else {
			served = append(served, fmt.Sprintf("%s to %s", consumer.Provision, consumer.Instance))
		}
	}
	if len(served) > 0 {
		written += "\n  provides " + text.Some(served)
	}
	return written
}
