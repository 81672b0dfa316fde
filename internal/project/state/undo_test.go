package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project/spec"
)

// history makes releases as a rollout does, in which each node has one version of the module app.
type history struct {
	State
	now time.Time
	// format1 leaves out what Outfit 0.1.0 didn't record.
	format1 bool
}

func newHistory() *history { return &history{State: State{}.Clone(), now: time.Unix(1e9, 0)} }

func (h *history) add(entries map[spec.Name]NodeRelease, restores int) Release {
	release := h.NextRelease(fmt.Sprintf("%x", h.NextRelease("", h.now).Number), h.now)
	release.Outcome = Applied
	release.Restores = restores
	for name, entry := range entries {
		entry.Release = release.ID
		entry.Number = release.Number
		if h.format1 {
			release.Clock = 0
			entry.Restores = ""
			entry.Work = ""
		}
		h.Edit(name, func(node *Node) { node.History = append(node.History, entry) })
	}
	h.Releases[release.ID] = release
	h.Conclude()
	return release
}

func (h *history) apply(version string, work Work, nodes ...spec.Name) Release {
	setup := RenderInputs{Choices: "{}", Modules: map[spec.Name]string{"app": version}}
	h.Setups[Hash(setup)] = setup
	entries := map[spec.Name]NodeRelease{}
	for _, name := range nodes {
		entries[name] = NodeRelease{Setup: Hash(setup), Work: work}
	}
	return h.add(entries, 0)
}

func (h *history) rollBack(nodes ...spec.Name) error {
	back, err := h.UndoLast(nodes, false)
	if err != nil {
		return err
	}
	entries := map[spec.Name]NodeRelease{}
	for name, to := range back.To {
		entries[name] = NodeRelease{Setup: to.Setup, Restores: to.Release}
	}
	h.add(entries, back.Release.Number)
	return nil
}

func (h *history) version(name spec.Name) string {
	return h.Setups[h.Nodes[name].Latest().Setup].Modules["app"]
}

func TestEachNodesRollbacksWalkBackThroughItsOwnVersions(t *testing.T) {
	nodes := []spec.Name{"a", "b", "c"}
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // the cases must repeat
		h := newHistory()
		stacks := map[spec.Name][]string{}
		// kept is how many of a stack's last versions must be there.
		kept := map[spec.Name]int{}
		for step := range 150 {
			name := nodes[random.IntN(len(nodes))]
			stack := stacks[name]
			h.now = h.now.Add(time.Duration(random.IntN(200)-100) * time.Second) // checkouts' clocks differ
			switch choice := random.IntN(4); {
			case len(stack) == 0 || choice == 0:
				stacks[name] = append(stack, fmt.Sprint(step))
				kept[name] = min(kept[name]+1, KeptReleases)
				h.apply(fmt.Sprint(step), "", name)
			case choice == 1:
				if err := h.rollBack(name); err == nil {
					stacks[name] = stack[:len(stack)-1]
					kept[name] = max(kept[name]-1, 1)
				} else if kept[name] > 1 || fault.KindOf(err) != fault.Refused {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			default:
				h.apply(stack[len(stack)-1], Repair, name)
			}
			if want := stacks[name][len(stacks[name])-1]; h.version(name) != want {
				t.Fatalf("seed %d, step %d: %s has %s, want %s", seed, step, name, h.version(name), want)
			}
			if entries := len(h.Nodes[name].History); entries > maxHistory+4*KeptReleases {
				t.Fatalf("seed %d, step %d: %s has %d entries", seed, step, name, entries)
			}
		}
	}
}

func TestRotationsPushOutNoSetup(t *testing.T) {
	h := newHistory()
	good := h.apply("good", "", "a")
	h.apply("bad", "", "a")
	for range 2 * maxHistory {
		h.apply("bad", Rotation, "a")
	}
	if _, err := h.UndoLast([]spec.Name{"a"}, true); fault.KindOf(err) != fault.Refused {
		t.Errorf("got %v, want a refusal", err)
	}
	back, err := h.ReturnTo(h.Releases[good.ID], []spec.Name{"a"})
	if err != nil || h.Setups[back.To["a"].Setup].Modules["app"] != "good" {
		t.Errorf("got %+v, %v", back, err)
	}
}

func TestAHistoryOfTheFirstFormatIsUndoneChangeByChange(t *testing.T) {
	h := newHistory()
	h.format1 = true
	h.apply("one", "", "a", "b")
	h.apply("two", "", "a", "b")
	h.apply("bad", "", "a")
	h.apply("bad", "", "b")
	for _, want := range []string{"two", "one"} {
		if err := h.rollBack("a", "b"); err != nil || h.version("a") != want || h.version("b") != want {
			t.Fatalf("got %s and %s, %v; want %s", h.version("a"), h.version("b"), err, want)
		}
	}
	// It didn't record whether a release that kept the setups replaced a secret.
	h.apply("three", "", "a", "b")
	h.apply("three", Repair, "a")
	if err := h.rollBack("a", "b"); fault.KindOf(err) != fault.Refused {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestTakingACanarysEditBackIsAChangeOfItsOwn(t *testing.T) {
	h := newHistory()
	h.apply("one", "", "a", "b")
	h.apply("two", "", "a")
	h.apply("two", "", "b")
	h.apply("trial", "", "b")
	h.apply("two", "", "b")
	if err := h.rollBack("a", "b"); err != nil || h.version("a") != "two" || h.version("b") != "trial" {
		t.Errorf("got %s and %s, %v", h.version("a"), h.version("b"), err)
	}
}

func TestAReleaseComesAfterAllThatItsCheckoutKnewWhateverTheTime(t *testing.T) {
	h := newHistory()
	for i := range 3 {
		h.now = h.now.Add(-time.Hour)
		h.apply(fmt.Sprint(i), "", "a")
	}
	if !slices.IsSortedFunc(h.History(), func(a, b Release) int { return a.Number - b.Number }) {
		t.Errorf("got %+v", h.History())
	}
}
