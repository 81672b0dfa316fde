package builtin_test

import (
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project"
)

const sources = "../../../catalogue/"

func TestEachModuleOfTheCatalogueIsBuiltInAsItsNewestVersion(t *testing.T) {
	names, err := repository.Folder(sources).Names()
	if err != nil || len(names) == 0 {
		t.Fatal(names, err)
	}
	for _, name := range names {
		present, err := pack.Digest(sources + string(name))
		if err != nil {
			t.Fatal(err)
		}
		versions := builtin.Versions(name)
		if len(versions) == 0 {
			t.Errorf("catalogue/%s isn't built in; run `make catalogue`", name)
			continue
		}
		newest := versions[len(versions)-1]
		if recorded, err := builtin.Open(name, newest); err != nil || recorded.Digest != present {
			t.Errorf("catalogue/%s has changed since %s, and needs a higher version; run `make catalogue` (%v)", name, newest, err)
		}
	}
}

// A lock may name any of them.
func TestEveryVersionThatIsBuiltInStillOpens(t *testing.T) {
	for _, name := range builtin.Names() {
		for _, at := range builtin.Versions(name) {
			var faults yamldoc.Faults
			module := project.ModuleFolder{Shown: string(name), Builtin: name, Version: at}.Read(&faults)
			if err := faults.Err(); err != nil || module.Name != name || module.Version != at {
				t.Errorf("%s %s doesn't open as that: %v", name, at, err)
			}
		}
	}
	if names := builtin.Names(); len(slices.Compact(slices.Clone(names))) != len(names) {
		t.Errorf("a name is there twice: %v", names)
	}
}
