package cli

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/modules"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/wire"
	"github.com/outfit/outfit/internal/words"
)

type whyReport struct {
	Module modules.Reasons `json:"module"`
	failure
}

func (a *app) whyModule(p *project.Project, name string) error {
	reasons, err := modules.Why(p, name)
	if err == nil {
		a.report = &whyReport{Module: reasons}
		a.print(reasonsText(reasons))
	}
	return err
}

func reasonsText(r modules.Reasons) string {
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
		if nodes[reason] = append(nodes[reason], presence.Node); len(nodes[reason]) == 1 {
			reasons = append(reasons, reason)
		}
	}
	for _, reason := range reasons {
		fmt.Fprintf(&out, "on %s: %s\n", words.Some(nodes[reason]), reason)
	}
	if len(reasons) == 0 {
		out.WriteString("on no node\n")
	}
	return out.String()
}

func demandText(d modules.Demand) string {
	text := fmt.Sprintf("%s needs %s", d.Author(), d.Constraint)
	if d.Overruled {
		text += " (overruled)"
	}
	return text
}

func presenceText(presence modules.Presence) string {
	text := presence.Chain
	switch presence.Cause {
	case wire.Listed:
		text = "listed in the node's modules"
	case wire.EveryNode:
		text = "listed in every_node"
	case wire.Dependency, wire.Requirement:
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
		text += "\n  provides " + words.Some(served)
	}
	return text
}
