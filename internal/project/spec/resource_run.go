package spec

import (
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() { registerResource(&resource.Run{}, func() Resource { return &Run{} }) }

// Run is a resource of type run.
type Run struct {
	Header
	Command     Command                     `json:"command" doc:"required"`
	User        string                      `json:"user"`
	Env         map[resource.EnvName]string `json:"env"`
	RestartOn   []Reference                 `json:"restart_on"`
	Container   Reference                   `json:"container"`
	Image       ImageUse                    `json:"image"`
	Volumes     []resource.Volume           `json:"volumes"`
	RenamedFrom ID                          `json:"renamed_from"`
	Once        bool                        `json:"once"`
}

// Validate checks that the command runs in one place.
func (r *Run) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	validatePlace("run", n, r.Volumes, faults)
}

func validatePlace(kind string, n *yamldoc.Node, volumes []resource.Volume, faults *yamldoc.Faults) {
	if n.Has("container") && n.Has("image") {
		faults.Addf(n.Where("image"), "a %s has either container or image, not both", kind)
	}
	if n.Has("volumes") && !n.Has("image") {
		faults.Addf(n.Where("volumes"), "a %s takes volumes only with an image", kind)
	}
	if n.Has("renamed_from") && !n.Has("image") {
		faults.Addf(n.Where("renamed_from"), "a %s takes renamed_from only with an image, whose volumes it keeps", kind)
	}
	refuseSharedTargets(n, nil, volumes, faults)
}

// Declare returns what a node is told.
func (r *Run) Declare(d Declarer) resource.Resource {
	d.RenamedFrom(&r.Header, r.RenamedFrom)
	body := &resource.Run{
		Command:   r.Command,
		User:      r.User,
		Env:       r.Env,
		Secrets:   d.EnvSecrets(r.Source, r.Env, r.Image != ""),
		Container: d.Qualify(string(r.Container)),
		Image:     d.Image(r.Source, r.Image),
		Volumes:   r.Volumes,
	}
	if r.Once {
		body.Once = &resource.Once{} // rendering fills it in
	}
	return resource.Resource{Body: body, RestartOn: qualifyAll(d, r.RestartOn)}
}
