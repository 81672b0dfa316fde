package spec

import (
	"cmp"
	"fmt"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	registerResource(&resource.Container{}, func() Resource { return &Container{Replicas: 1} })
}

// Container is a resource of type container.
type Container struct {
	Header
	Image      ImageUse `json:"image" doc:"required"`
	Command    Command  `json:"command"`
	Entrypoint Command  `json:"entrypoint"`
	Hosts      Hosts    `json:"hosts"`
	resource.ContainerOptions
	Ready       *Check      `json:"ready"`
	Healthcheck *bool       `json:"healthcheck"`
	RestartOn   []Reference `json:"restart_on"`
	RenamedFrom ID          `json:"renamed_from"`

	Update   resource.UpdateOrder `json:"update"`
	Replicas int                  `json:"replicas"`
}

// Validate refuses what an engine would drop or fail on.
func (c *Container) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if c.Network != "" && len(c.Ports) > 0 {
		faults.Addf(n.Where("ports"), "a container with network: %s publishes no ports", c.Network)
	}
	if len(c.Command) > 0 && n.Has("entrypoint") && n.Get("entrypoint").Kind == yamldoc.Text {
		faults.Addf(n.Where("entrypoint"), "an entrypoint for sh -c would ignore the command; write the entrypoint as a list")
	}
	if c.Ready != nil && c.Healthcheck != nil && *c.Healthcheck {
		faults.Addf(n.Where("healthcheck"), "ready replaces the image's own health check; remove one of the two")
	}
	c.validateUpdate(n, faults)
	var targets []resource.Location
	for _, tmpfs := range c.Tmpfs {
		targets = append(targets, tmpfs.Target)
	}
	refuseSharedTargets(n, targets, c.Volumes, faults)
}

// Declare returns what a node is told.
func (c *Container) Declare(d Declarer) resource.Resource {
	d.RenamedFrom(&c.Header, c.RenamedFrom)
	d.Publish(c.Source, c.Ports)
	body := &resource.Container{
		Image:            d.Image(c.Source, c.Image),
		Command:          c.Command,
		Entrypoint:       c.Entrypoint,
		Hosts:            c.Hosts,
		ContainerOptions: c.ContainerOptions,
		Secrets:          d.EnvSecrets(c.Source, c.Env, true),
		Update:           c.Update,
	}
	if c.Replicas > 1 {
		body.Replicas = c.Replicas
	}
	ready := c.Ready.Declared()
	if c.Healthcheck != nil && !*c.Healthcheck {
		ready = cmp.Or(ready, &resource.Check{})
	}
	return resource.Resource{Body: body, Ready: ready, RestartOn: qualifyAll(d, c.RestartOn)}
}

func refuseSharedTargets(n *yamldoc.Node, targets []resource.Location, volumes []resource.Volume, faults *yamldoc.Faults) {
	for _, volume := range volumes {
		targets = append(targets, volume.Target)
	}
	seen := map[resource.Location]bool{}
	for _, target := range targets {
		if seen[target] && target != "" {
			faults.Addf(n.Where("volumes"), "two mounts have the target %s", target)
		}
		seen[target] = true
	}
}

// Hosts is a list of NAME:ADDRESS, or a map from name to address.
type Hosts []resource.Host

// Decode reads either form.
func (h *Hosts) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	if n.Kind == yamldoc.Map {
		list := &yamldoc.Node{Kind: yamldoc.List, At: n.At}
		for _, pair := range n.Pairs {
			entry := *pair.Value
			entry.Text = fmt.Sprintf("%s:%s", pair.Key, entry.Text)
			list.Items = append(list.Items, &entry)
		}
		n = list
	}
	yamldoc.Decode(d, n, (*[]resource.Host)(h))
}
