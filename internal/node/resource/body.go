package resource

import "slices"

// NewBodies returns an empty body of each type. It is the one list of resource types: each
// type's other parts register themselves in their own files.
func NewBodies() []Body {
	return []Body{
		&File{}, &Directory{}, &Link{}, &Extract{}, &Container{}, &Service{}, &Run{}, &Job{},
		&Phase{}, &Readiness{}, &Probe{}, &Access{}, &Names{}, &Filter{},
	}
}

// Body is the part of a resource that depends on its type. Its JSON decides restarts, so a key
// that is added later needs omitempty.
type Body interface {
	// Type is the word in module.yaml, plans and ledgers.
	Type() string
	class() Class
	// subject is what a plan shows beside the id.
	subject() string
}

// A body has those of these methods that apply to it. Resource's method of the same name
// says what each means, and has the answer for a body without it.
type (
	// hasIdentity is for a body that writes no path, and is known by something other than its id.
	hasIdentity    interface{ identity() string }
	hasPath        interface{ path() (Path, bool) }
	hasOwnership   interface{ ownership() Ownership }
	hasImage       interface{ image() (Image, bool) }
	hasVolumes     interface{ volumes() []Volume }
	hasPorts       interface{ ports() []Port }
	hasSecrets     interface{ secrets() []Secret }
	hasRuns        interface{ runs() []Run }
	hasNotices     interface{ notices() []string }
	hasRemovalNote interface{ removalNote() string }
	createsPaths   interface{ mayCreate(Path) bool }
	hasText        interface {
		text() (string, bool)
		textKeys() []string
	}
)

// Class is how plans and reverts treat a type of resource.
type Class int

// The classes.
const (
	// Installed stays on the node until it is removed.
	Installed Class = iota
	// Command runs when it, or a resource that it follows, changes.
	Command
	// PhaseHook and ProbeHook run whenever their module changes.
	PhaseHook
	ProbeHook
	// Precondition is only checked.
	Precondition
)

var classes = func() map[string]Class {
	byType := map[string]Class{}
	for _, body := range NewBodies() {
		byType[body.Type()] = body.class()
	}
	return byType
}()

// ClassOf returns the class of a type.
func ClassOf(typeName string) Class { return classes[typeName] }

// Is reports whether r's body is a T.
func Is[T Body](r Resource) bool {
	_, is := r.Body.(T)
	return is
}

// IsHook reports whether r runs whenever its module changes: it is a phase or a probe.
func (r Resource) IsHook() bool { return r.Body.class() == PhaseHook || r.Body.class() == ProbeHook }

// OnlyRuns reports whether nothing of r stays on a node, so that removing it only forgets it.
func (r Resource) OnlyRuns() bool { return r.Body.class() == Command || r.IsHook() }

// Subject returns r's path, image, unit or command, as a plan shows it.
func (r Resource) Subject() string { return r.Body.subject() }

// Path returns the path that r writes, if it writes one.
func (r Resource) Path() (Path, bool) {
	if body, ok := r.Body.(hasPath); ok {
		return body.path()
	}
	return "", false
}

// Ownership returns the owner and group that r states for its path.
func (r Resource) Ownership() Ownership {
	if body, ok := r.Body.(hasOwnership); ok {
		return body.ownership()
	}
	return Ownership{}
}

// Image returns the image that r uses, if it uses one.
func (r Resource) Image() (Image, bool) {
	if body, ok := r.Body.(hasImage); ok {
		return body.image()
	}
	return Image{}, false
}

// Volumes returns what r's container mounts.
func (r Resource) Volumes() []Volume {
	if body, ok := r.Body.(hasVolumes); ok {
		return body.volumes()
	}
	return nil
}

// Mounts returns the paths on the node that r mounts.
func (r Resource) Mounts() []Path {
	var paths []Path
	for _, volume := range r.Volumes() {
		if !volume.Named() {
			paths = append(paths, Path(volume.Source))
		}
	}
	return paths
}

// Ports returns those that r publishes.
func (r Resource) Ports() []Port {
	if body, ok := r.Body.(hasPorts); ok {
		return body.ports()
	}
	return nil
}

// Secrets returns the places in r that the node fills.
func (r Resource) Secrets() []Secret {
	if body, ok := r.Body.(hasSecrets); ok {
		return body.secrets()
	}
	return nil
}

// Runs returns the commands that applying r runs or schedules, and where each runs.
func (r Resource) Runs() []Run {
	if body, ok := r.Body.(hasRuns); ok {
		return body.runs()
	}
	return nil
}

// RunsOnMachine reports whether applying r runs a command outside any container.
func (r Resource) RunsOnMachine() bool {
	return !Is[*Job](r) && slices.ContainsFunc(r.Runs(), Run.OnMachine)
}

// ListensOnMachine reports whether r's program opens the machine's ports itself, with no engine to publish them.
func (r Resource) ListensOnMachine() bool {
	container, isContainer := r.Body.(*Container)
	return Is[*Service](r) || isContainer && container.Network == HostNetwork
}

// NeedsEngine reports whether r needs Docker or Podman.
func (r Resource) NeedsEngine() bool {
	return Is[*Container](r) || slices.ContainsFunc(r.Runs(), func(run Run) bool { return !run.OnMachine() })
}

// Text returns the text that a plan shows as a diff, if r has one that can be shown.
func (r Resource) Text() (string, bool) {
	if body, ok := r.Body.(hasText); ok {
		return body.text()
	}
	return "", false
}

// IsTextKey reports whether a key of r's JSON holds that text.
func (r Resource) IsTextKey(key string) bool {
	body, ok := r.Body.(hasText)
	return ok && slices.Contains(body.textKeys(), key)
}

// MayCreate reports whether applying r could bring a path into being.
func (r Resource) MayCreate(p Path) bool {
	body, ok := r.Body.(createsPaths)
	return ok && body.mayCreate(p)
}

// RemovalNote returns what a user should know before r is removed, or "".
func (r Resource) RemovalNote() string {
	if body, ok := r.Body.(hasRemovalNote); ok {
		return body.removalNote()
	}
	return ""
}

// Notices lists what r may do to the machine beyond its own files.
func (r Resource) Notices() []string {
	var notices []string
	if r.Ready != nil && len(r.Ready.Command) > 0 && !Is[*Container](r) {
		notices = append(notices, "its check runs a command on the machine: "+CommandLine(r.Ready.Command))
	}
	if r.RunsOnMachine() {
		notices = append(notices, "runs a command on the machine")
	}
	for _, volume := range r.Volumes() {
		if !volume.Named() {
			notices = append(notices, "mounts "+volume.String())
		}
	}
	if body, ok := r.Body.(hasNotices); ok {
		notices = append(notices, body.notices()...)
	}
	return notices
}
