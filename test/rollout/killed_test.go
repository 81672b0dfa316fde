package rollout

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var allNodes = []string{"db", "api", "web", "old", "new"}

// changing returns a fleet that is applied, and whose project has since changed every tier, gained a consumer
// and lost one. So its next apply has three waves and a last one.
func changing(t *testing.T) fleet {
	f := newFleet(t)
	f.declare("one", "db=db", "api=api", "web=web", "old=job", "new")
	f.outfit("apply", "--yes").Exits(0)
	f.declare("two", "db=db", "api=api", "web=web", "old", "new=job")
	return f
}

func TestAControllerThatIsKilledInAnyWaveLeavesWorkThatTheNextApplyFinishes(t *testing.T) {
	t.Parallel()
	for _, failing := range []bool{false, true} {
		for _, inCommand := range []bool{true, false} {
			t.Run(fmt.Sprintf("while reverting %t, in a command %t", failing, inCommand), func(t *testing.T) {
				t.Parallel()
				start := changing(t)
				reference := start.clone()
				reference.outfit("apply", "--yes").Exits(0)
				kills := 0
				for killed := true; killed; kills++ {
					f := start.clone()
					if f.write("web/ill", ""); !failing {
						imagetest.Check(os.Remove(f.path("web/ill")))
					}
					killed = f.applyUntil(kills+1, inCommand)
					imagetest.Check(os.RemoveAll(f.path("web/ill")))
					f.requireConverging(start, reference.files(allNodes...))
				}
				if kills--; kills < 6 { // the last apply ran to its end
					t.Errorf("it was killed only %d times", kills)
				}
			})
		}
	}
}

func (f fleet) requireConverging(start fleet, want map[string]string) {
	f.t.Helper()
	granted, _ := os.ReadFile(f.path("db/grants/new.job.secret")) // it may not have got that far
	f.outfit("apply", "--yes").Exits(0)
	if diff := cmp.Diff(want, f.files(allNodes...)); diff != "" {
		f.t.Fatal(diff)
	}
	for name := range f.files("outfit.state") {
		if strings.Contains(name, "/.") {
			f.t.Errorf("%s was left behind", name)
		}
	}
	f.requireOneSecret("api", "api", "db")
	f.requireOneSecret("web", "web", "api")
	f.requireOneSecret("new", "job", "db")
	if f.read("api/secret") != start.read("api/secret") || granted != nil && string(granted) != f.read("new/secret") {
		f.t.Fatal("a credential was minted again")
	}
	f.outfit("status", "--check").Exits(0)
	f.outfit("history").Exits(0).Lacks("unfinished")
}

func TestTheNextApplyFoldsInAJournalThatWasLeftAtTheVeryEnd(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.declare("one", "db=db")
	f.outfit("apply", "--yes").Exits(0)
	want := f.files("db")
	f.write("db/var/lib/outfit/journal", "{}\n")
	f.outfit("apply", "--yes").Exits(0)
	if diff := cmp.Diff(want, f.files("db")); diff != "" {
		t.Error(diff)
	}
}

func TestARollbackUndoesWhatAKilledApplyLeft(t *testing.T) {
	t.Parallel()
	start := changing(t)
	for kills, killed := 1, true; killed; kills++ {
		f := start.clone()
		killed = f.applyUntil(kills, true)
		f.outfit("rollback", "--yes").Exits(0).Says("back at release 1")
		for _, node := range []string{"db", "api", "web", "old"} {
			if f.read(node+"/loaded") != "one" {
				t.Errorf("killed at %d: %s runs the new edition", kills, node)
			}
		}
		f.requireOneSecret("api", "api", "db")
		f.requireOneSecret("old", "job", "db")
		if _, err := os.Stat(f.path("new/secret")); err == nil || strings.Contains(f.read("db/logins"), "new") {
			t.Errorf("killed at %d: the new consumer stays", kills)
		}
		f.outfit("status", "--check", "db", "api", "web", "old").Exits(0)
	}
}

// Past 32 nodes, an apply can't hold a connection to each, and visits the rest wave by wave.
func TestAFleetThatIsTooLargeToHoldIsAppliedAndRevertedAllTheSame(t *testing.T) {
	t.Parallel()
	f, nodes := newFleet(t), []string{"db=db"}
	for i := range 40 {
		nodes = append(nodes, fmt.Sprintf("n%02d=job", i))
	}
	requireAll := func(edition string) {
		t.Helper()
		for _, node := range nodes {
			if name, _, _ := strings.Cut(node, "="); f.read(name+"/loaded") != edition {
				t.Errorf("%s doesn't run the edition %s", name, edition)
			}
		}
		f.outfit("status", "--check").Exits(0)
	}
	f.declare("one", nodes...)
	f.outfit("apply", "--yes").Exits(0)
	f.declare("two", nodes...)
	f.write("n39/ill", "")
	f.outfit("apply", "--yes").Exits(1).Says("Release 2 is reverted", "n00: reverted", "n39: reverted")
	requireAll("one")
	imagetest.Check(os.Remove(f.path("n39/ill")))
	f.outfit("apply", "--yes", "--batch", "40").Exits(0)
	requireAll("two")
}

func TestNoMoreNodesChangeAtOnceThanTheBatch(t *testing.T) {
	t.Parallel()
	for _, batch := range []int{1, 3} {
		f := newFleet(t)
		// Each waits until a whole batch has begun, so too few at once would time out.
		f.write("modules/meet/module.yaml", fmt.Sprintf(`name: meet
version: 1.0.0
timeout: 120
retry_count: 0
settings: {edition: one}
install:
  - id: meet
    type: run
    command: echo in >> ../log; until [ $(( $(grep -c in ../log) %% %d )) = 0 ] || [ $(grep -c out ../log) -gt 0 ]; do sleep 0.02; done; echo out >> ../log
`, batch))
		f.declare("one", "a=meet", "b=meet", "c=meet", "d=meet", "e=meet", "f=meet")
		f.outfit("apply", "--yes", "--batch", fmt.Sprint(batch)).Exits(0)
		inside, most := 0, 0
		for line := range strings.Lines(f.read("log")) {
			inside += map[string]int{"in\n": 1, "out\n": -1}[line]
			most = max(most, inside)
		}
		if most != batch {
			t.Errorf("with --batch %d, %d nodes changed at once", batch, most)
		}
	}
}
