package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
)

var portPattern = regexp.MustCompile(`^\d+(/\w+)?$`)

type portsReport struct {
	Ports []render.PortUse `json:"ports"`
	failure
}

// whyPort takes a bare number for either protocol, and for the module's side or the machine's.
func (a *app) whyPort(p *project.Project, written string) error {
	var asked resource.Socket
	if err := asked.UnmarshalText([]byte(written)); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	nodes, err := p.Nodes(nil)
	if err != nil {
		return err
	}
	anyProtocol := !strings.Contains(written, "/")
	isAsked := func(use render.PortUse) bool {
		sameNumber := use.Port.Number == asked.Number || use.Listen.Number == asked.Number
		return sameNumber && (anyProtocol || use.Port.Protocol == asked.Protocol)
	}
	wired := p.Wiring(new(yamldoc.Faults)) // loading has reported the faults
	report := &portsReport{Ports: []render.PortUse{}}
	a.report = report
	for _, node := range nodes {
		for _, use := range wired.Ports(node) {
			if isAsked(use) {
				report.Ports = append(report.Ports, use)
				a.print(portText(use))
			}
		}
	}
	if len(report.Ports) == 0 {
		a.printf("No module opens the port %s on any node.\n", written)
	}
	return nil
}

var portChoices = map[wiring.Choice]string{
	wiring.ByHand: "as written",
	wiring.Fixed:  "fixed by the node's ports",
	wiring.Public: "which is never moved",
	wiring.Own:    "which was free",
	wiring.Moved:  "which has been moved, and stays there",
}

func portText(use render.PortUse) string {
	return fmt.Sprintf("on %s: %s is %s's port %s, %s\n  open to %s\n",
		use.Node, use.Port, use.Module, use.Listen, portChoices[use.Choice], use.Audience())
}
