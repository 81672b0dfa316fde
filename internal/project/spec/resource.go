package spec

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Resource is an entry of a module's install list, with its placeholders filled:
// a *File, *Directory, *Link, *Extract, *Container, *Service or *Run.
type Resource interface {
	Head() *Header
}

// Header holds the keys that every resource has.
type Header struct {
	Source *yamldoc.Node `doc:"source"`
	ID     ID            `json:"id" doc:"required"`
	Type   string        `json:"type"`
}

// Head returns h.
func (h *Header) Head() *Header { return h }

// File is a resource of type file.
type File struct {
	Header
	Path     resource.Path `json:"path" doc:"required"`
	Content  string        `json:"content"`
	From     string        `json:"source"`
	Template Template      `json:"template"`
	Mode     resource.Mode `json:"mode"`
	resource.Ownership
}

// Validate checks that the content comes from one place.
func (f *File) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("content") == n.Has("source") {
		faults.Addf(n.At, "a file needs either content or source")
	} else if n.Has("template") && !n.Has("source") {
		faults.Addf(n.Where("template"), "template goes with source; placeholders in content are always filled")
	}
}

// Template says what is done to a source file.
type Template struct {
	// Fill has its placeholders filled, and Go runs it as a Go template too.
	Fill, Go bool
}

// UnmarshalText reads a boolean, or go.
func (t *Template) UnmarshalText(text []byte) error {
	fill, isBoolean := yamldoc.Boolean(string(text))
	if t.Go = strings.EqualFold(string(text), "go"); !t.Go && !isBoolean {
		return fmt.Errorf("expected true, false or go, found %q", text)
	}
	t.Fill = fill || t.Go
	return nil
}

// Directory is a resource of type directory.
type Directory struct {
	Header
	resource.Directory
}

// Link is a resource of type link.
type Link struct {
	Header
	resource.Link
}

// Extract is a resource of type extract.
type Extract struct {
	Header
	Image ImageUse          `json:"image" doc:"required"`
	Src   resource.Location `json:"src" doc:"required"`
	Path  resource.Path     `json:"path" doc:"required"`
}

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

// Container is a resource of type container.
type Container struct {
	Header
	Image      ImageUse `json:"image" doc:"required"`
	Command    Command  `json:"command"`
	Entrypoint Command  `json:"entrypoint"`
	Hosts      Hosts    `json:"hosts"`
	resource.ContainerOptions
	Ready     *Check      `json:"ready"`
	RestartOn []Reference `json:"restart_on"`
}

// Validate refuses what an engine would drop or fail on.
func (c *Container) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if c.Network != "" && len(c.Ports) > 0 {
		faults.Addf(n.Where("ports"), "a container with network: %s publishes no ports", c.Network)
	}
	if len(c.Command) > 0 && n.Has("entrypoint") && n.Get("entrypoint").Kind == yamldoc.Text {
		faults.Addf(n.Where("entrypoint"), "an entrypoint for sh -c would ignore the command; write the entrypoint as a list")
	}
	var targets []resource.Location
	for _, tmpfs := range c.Tmpfs {
		targets = append(targets, tmpfs.Target)
	}
	refuseSharedTargets(n, targets, c.Volumes, faults)
}

// Run is a resource of type run.
type Run struct {
	Header
	Command   Command                     `json:"command" doc:"required"`
	User      string                      `json:"user"`
	Env       map[resource.EnvName]string `json:"env"`
	RestartOn []Reference                 `json:"restart_on"`
	Container Reference                   `json:"container"`
	Image     ImageUse                    `json:"image"`
	Volumes   []resource.Volume           `json:"volumes"`
}

// Validate checks that the command runs in one place.
func (r *Run) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("container") && n.Has("image") {
		faults.Addf(n.Where("image"), "a run has either container or image, not both")
	}
	if n.Has("volumes") && !n.Has("image") {
		faults.Addf(n.Where("volumes"), "a run takes volumes only with an image")
	}
	refuseSharedTargets(n, nil, r.Volumes, faults)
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

// DecodeResource returns the resource that n describes, or nil if its type is unknown.
func DecodeResource(n *yamldoc.Node, faults *yamldoc.Faults) Resource {
	d := &yamldoc.Decoder{Faults: faults}
	if n.Kind == yamldoc.Unknown || !d.Expect(n, yamldoc.Map) {
		return nil
	}
	if !n.Has("type") {
		faults.Addf(n.At, "\"type\" is required")
		return nil
	}
	var kind ResourceType
	yamldoc.Decode(d, n.Get("type"), &kind)
	r := kind.New()
	if r != nil {
		yamldoc.DecodeBehind(d, n, r)
	}
	return r
}

func decoded[T any](d *yamldoc.Decoder, n *yamldoc.Node, into *T) *T {
	yamldoc.Decode(d, n, into)
	return into
}

// ResourceType is a resource's `type`.
type ResourceType string

// UnmarshalText validates the word.
func (t *ResourceType) UnmarshalText(text []byte) error { return setOneOf(t, text, "resource type") }

// Words returns the choices.
func (ResourceType) Words() []string {
	return []string{"file", "directory", "link", "extract", "container", "service", "run"}
}

// New returns a resource of the type with its defaults, or nil.
func (t ResourceType) New() Resource {
	switch t {
	case "file":
		return &File{Mode: 0o644}
	case "directory":
		return &Directory{}
	case "link":
		return &Link{}
	case "extract":
		return &Extract{}
	case "container":
		return &Container{}
	case "service":
		return &Service{}
	case "run":
		return &Run{}
	default:
		return nil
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
