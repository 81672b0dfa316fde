package spec

import (
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

// generated are the types that only Outfit declares, so that users can't write them.
var generated = []string{"phase", "readiness", "check", "access", "names", "filter"}

func TestEveryResourceTypeCanBeWrittenOrIsGenerated(t *testing.T) {
	listed := map[ResourceType]bool{}
	for _, body := range resource.NewBodies() {
		name := body.Type()
		listed[ResourceType(name)] = true
		if written := ResourceType(name).New() != nil; written == slices.Contains(generated, name) {
			t.Errorf("%[1]s needs either a resource_%[1]s.go that calls registerResource, or a place in generated", name)
		}
	}
	for name := range resourceTypes {
		if !listed[name] {
			t.Errorf("%s is missing from resource.NewBodies, so no node could read it", name)
		}
	}
}
