package composeimport

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// slug makes a DNS label that has room for a number, and isn't taken for an extension.
func slug(text, otherwise string) string {
	name := strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(text), "-"), "-")
	name = strings.TrimLeft(name[max(0, len(name)-56):], "-")
	if name == "" {
		return otherwise
	} else if yamldoc.IsExtension(name) {
		return "x" + name[2:]
	}
	return name
}

func moduleName(project string) spec.Name {
	name := slug(project, "stack")
	if name == resource.OwnModule || name == "null" {
		name += "-stack"
	}
	return spec.Name(name)
}

// namer gives each thing one name, and no two things the same.
type namer struct {
	of    map[string]string
	taken map[string]bool
}

func (n *namer) name(thing, wanted string) string {
	if n.of == nil {
		n.of = map[string]string{}
		n.taken = map[string]bool{}
	}
	if name, has := n.of[thing]; has {
		return name
	}
	name := wanted
	for number := 2; n.taken[name]; number++ {
		name = fmt.Sprintf("%s-%d", wanted, number)
	}
	n.of[thing] = name
	n.taken[name] = true
	return name
}

// idOf keeps a service's name if it can, since the others dial it.
func (t *translation) idOf(service string) string {
	wanted := service
	if new(spec.ID).UnmarshalText([]byte(service)) != nil {
		wanted = slug(service, "service")
	} else if service == "names" { // Outfit's own resource
		wanted += "-service"
	}
	id := t.ids.name("services."+service, wanted)
	if id != service {
		t.note("services."+service, "is named %s, so the other services must dial that", id)
	}
	return id
}
