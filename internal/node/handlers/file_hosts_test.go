package handlers

import (
	"os"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAFileOnTheHostsFileAndTheNamesInItBothConverge(t *testing.T) {
	for _, original := range []string{"127.0.0.1 localhost\n", absent} {
		f := newFixture(t)
		if original != absent {
			f.write("/etc/hosts", original)
		}
		file := declare("m.hosts", &resource.File{Path: "/etc/hosts", Content: "192.0.2.5 printer\n", Mode: 0o644})
		first := declare(resource.NamesID, &resource.Names{Hosts: "10.0.0.1 a.internal\n"})
		second := declare(resource.NamesID, &resource.Names{Hosts: "10.0.0.2 b.internal\n"})
		f.apply(first)
		f.apply(file)
		f.differs(first)
		f.apply(second)
		f.differs(file)
		whole := string(imagetest.Must(os.ReadFile(f.real("/etc/hosts"))))
		f.write("/etc/hosts", "192.0.2.6 scanner\n"+whole)
		if found := imagetest.Must(f.observe(file)); len(found.Differences) != 1 {
			t.Errorf("an edit shows as %q", found.Differences)
		}
		f.apply(file)
		f.holds("/etc/hosts", whole)

		f.remove(file)
		f.differs(second)
		f.remove(second)
		f.holds("/etc/hosts", original)
		if _, count := f.node.SavedCopies(); count != 1 {
			t.Errorf("%d copies were saved", count)
		}
	}
}
