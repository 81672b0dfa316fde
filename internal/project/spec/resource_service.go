package spec

import (
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() { registerResource(&resource.Service{}, func() Resource { return &Service{} }) }

// Service is a resource of type service.
type Service struct {
	Header
	resource.Service
	Ready     *Check      `json:"ready"`
	RestartOn []Reference `json:"restart_on"`
}

// Validate refuses a blank unit, which systemd would take for a masked one.
func (s *Service) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if unit := n.Get("unit"); unit != nil && unit.Kind == yamldoc.Text && strings.TrimSpace(unit.Text) == "" {
		faults.Addf(unit.At, "the unit is blank; leave the key out to use a unit that the node has")
	}
}

// Declare returns what a node is told.
func (s *Service) Declare(d Declarer) resource.Resource {
	d.RequireWholeMachine(&s.Header, &s.Service)
	return resource.Resource{Body: &s.Service, Ready: s.Ready.Declared(), RestartOn: qualifyAll(d, s.RestartOn)}
}
