package spec

import (
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Resource is an entry of a module's install list, with its placeholders filled.
// Each type is in a file resource_TYPE.go.
type Resource interface {
	Head() *Header
	// Declare returns what a node is told, but for the id.
	Declare(Declarer) resource.Resource
}

// Declarer fills in the parts of a resource that depend on its module and node, and records the faults.
// Each source is where the resource was written.
type Declarer interface {
	// Qualify turns an id of the module into <module>.<id>.
	Qualify(id string) string
	// Image returns one of the module's images, pinned.
	Image(source *yamldoc.Node, key ImageUse) resource.Image
	// Publish gives each port that is written alone the machine's port for it.
	Publish(source *yamldoc.Node, ports []resource.Port)
	// EnvSecrets returns the places in env that the node fills, and leaves placeholders there.
	EnvSecrets(source *yamldoc.Node, env map[resource.EnvName]string, inContainer bool) []resource.Secret
	// File returns a file with its content read and filled.
	File(*File) *resource.File
	// RenamedFrom notes the id that a resource had, if that isn't empty.
	RenamedFrom(*Header, ID)
	// ChooseCopy returns the copy of the module that runs a `once` job, or "" if that is this one.
	ChooseCopy(*Header) string
	// RequireWholeMachine refuses the resource on a node that has a root.
	RequireWholeMachine(*Header, resource.Body)
}

func qualifyAll(d Declarer, ids []Reference) []string {
	var qualified []string
	for _, id := range ids {
		qualified = append(qualified, d.Qualify(string(id)))
	}
	return qualified
}

// resourceTypes makes each type that users can write, with its defaults.
var resourceTypes = map[ResourceType]func() Resource{}

func registerResource(body resource.Body, withDefaults func() Resource) {
	resourceTypes[ResourceType(body.Type())] = withDefaults
}

// Header holds the keys that every resource has.
type Header struct {
	Source *yamldoc.Node `doc:"source"`
	ID     ID            `json:"id" doc:"required"`
	Type   string        `json:"type"`
}

// Head returns h.
func (h *Header) Head() *Header { return h }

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
	var words []string
	for _, body := range resource.NewBodies() {
		if resourceTypes[ResourceType(body.Type())] != nil {
			words = append(words, body.Type())
		}
	}
	return words
}

// New returns a resource of the type with its defaults, or nil.
func (t ResourceType) New() Resource {
	if withDefaults := resourceTypes[t]; withDefaults != nil {
		return withDefaults()
	}
	return nil
}
