package rollout

import (
	"fmt"
	"os"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const needsDatabase = "requires: [database]\n" + wellUnlessIll

// newConsumerFarm has applied srv as a consumer of db.
func newConsumerFarm(t *testing.T, nodes ...string) *farm {
	f := newFarm(t, nodes...)
	f.server("srv", "sleep 1", needsDatabase)
	f.apply()
	return f
}

// hangB has node b's check fail until its container is started again.
func (f *farm) hangB() {
	f.Write("b/ill", "")
	before := f.Engine.Before
	f.Engine.Before = func(verb, name string) error {
		if verb == "start" && name == f.nameOf("b", "srv.main") {
			imagetest.Check(os.RemoveAll(f.Path("b/ill")))
		}
		return before(verb, name)
	}
}

func TestABrokenCopyGoesBeforeTheOneBesideItsProvider(t *testing.T) {
	for name, breakIt := range map[string]func(*farm){
		"its check fails": func(f *farm) { f.hangB() },
		"it is down":      func(f *farm) { f.Engine.Break(f.nameOf("b", "srv.main")) },
	} {
		for _, edition := range []string{"one", "two"} {
			t.Run(name+", provider at "+edition, func(t *testing.T) {
				f := newConsumerFarm(t, "a=db,srv", "b=srv")
				breakIt(f)
				f.edition(edition)
				f.server("srv", "sleep 2", needsDatabase)
				f.requireOrder("[{srv [[b] [a]]}]")
				f.refuse = func(string, string) bool {
					f.requireFile("a/conf", edition)
					return false
				}
				f.requireOutcomes(imagetest.Must(f.applyWide()), Applied, Applied)
				f.requireStarts("b a")
			})
		}
	}
}

func TestABadReleaseSparesTheLastCopyBesideItsProvider(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv")
	f.hangB()
	f.edition("two")
	f.server("srv", "exit 1", needsDatabase)
	result, _ := f.applyWide()
	f.requireOutcomes(result, Reverted, Reverted)
	f.requireStarts("b")
	f.requireFile("a/conf", "one")
}

func TestAFailingCopyHoldsBackTheOneBesideItsProvider(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv")
	f.server("srv", "sleep 2", needsDatabase)
	f.apply("b")
	f.Engine.Break(f.nameOf("b", "srv.main"))
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "node b: container srv.main: ")
	if held := fmt.Sprint(result.Nodes[0].Held); held != "[{srv its copy on b fails}]" {
		t.Errorf("a held %s", held)
	}
	f.requireCommand("a", "srv.main", "sleep 1")
}

func TestARollbackAndARotationMendTheCopyAwayFromItsProviderFirst(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv")
	f.server("srv", "sleep 2", needsDatabase)
	f.apply()
	f.hangB()
	f.events = nil
	imagetest.Must(f.run(imagetest.Must(StartRollback(t.Context(), f.OpenBare(project.WithState), "", nil)), Options{Batch: DefaultBatch}))
	f.requireStarts("b a")

	withSecret := func(name string) {
		f.Module("srv", "images: {box: 'oci:../../layout:1'}\nown_secrets: {"+name+": {path: /key}}\n"+needsDatabase+
			"\ninstall: [{id: main, type: container, image: box, command: sleep 1, volumes: ['/key:/key']}]")
	}
	withSecret("old")
	f.apply()
	f.hangB()
	withSecret("new")
	imagetest.Must(f.applyWide())
	f.requireStarts("b a")
}

func TestARevertRestoresTheProviderAndThenTheCopyThatFailed(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv")
	f.edition("two")
	f.server("srv", "sleep 2", needsDatabase)
	var restored []string
	f.refuse = func(node, command string) bool {
		if command == "sleep 1" {
			restored = append(restored, node+" with "+f.Read("a/conf"))
		}
		return node == "b" && command == "sleep 2"
	}
	result, _ := f.applyWide()
	f.requireOutcomes(result, Reverted, Reverted)
	if got := fmt.Sprint(restored); got != "[b with one a with one]" {
		t.Errorf("it restored %s", got)
	}
}

func TestCopiesInDifferentWavesGoOneFirstAndThenByHalves(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv", "c=srv", "d=srv")
	f.server("srv", "sleep 2", needsDatabase)
	f.requireOrder("[{srv [[a] [b c] [d]]}]")
}

func TestACopyWaitsUnlessAProviderThatChangesComesAfterIt(t *testing.T) {
	f := newFarm(t, "a=srv,db", "b=web,srv")
	f.apply()
	f.Engine.Break(f.nameOf("b", "srv.main"))
	f.server("srv", "sleep 2", "")
	f.requireOrder("[{srv [[b] [a]]}]")
	f.edition("two")
	f.requireOutageRefused("run `outfit apply b` first")
	f.apply("b")
	f.requireOutcomes(imagetest.Must(f.applyWide()), Applied, Unchanged)
}

func TestARenamedContainerBesideItsProviderIsReplacedInOneTurn(t *testing.T) {
	f := newConsumerFarm(t, "a=db,srv", "b=srv")
	f.hangB()
	f.Module("srv", "images: {box: 'oci:../../layout:1'}\n"+needsDatabase+"\ninstall: [{id: other, type: container, image: box, command: sleep 1}]")
	f.requireOrder("[{srv [[b] [a]]}]")
	// Removals come first on a node, so this one can't wait for the provider's other consumers.
	f.edition("two")
	f.requireOutageRefused("run `outfit apply b` first")
}
