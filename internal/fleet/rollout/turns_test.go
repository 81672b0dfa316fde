package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
)

func TestCopiesChangeOneFirstAndThenHalfAtATime(t *testing.T) {
	web := []copies{{module: "web"}}
	// Each node is working (w), failing (f), stopped (s) or new (n).
	kinds := map[rune]errand{
		'w': {interrupts: web},
		'f': {interrupts: web, broken: true},
		's': {mends: web, broken: true},
		'n': {},
	}
	for nodes, want := range map[string]string{
		"w":        "[0]",
		"ww":       "[0 1]",
		"www":      "[0 1 2]",
		"wwww":     "[0 1 1 2]",
		"wwwwwww":  "[0 1 1 1 2 2 2]",
		"nnnn":     "[0 0 0 0]",
		"wnnnnnnw": "[0 0 0 0 0 0 0 1]",
		"wwf":      "[1 2 0]",
		"ffff":     "[0 1 1 2]",
		"wsws":     "[1 0 2 0]",
		"sss":      "[0 0 0]",
		"wfs":      "[2 1 0]",
	} {
		var errands []errand
		running := map[copies]int{}
		for _, kind := range nodes {
			errands = append(errands, kinds[kind])
			running[web[0]] += len(kinds[kind].interrupts)
		}
		if got := fmt.Sprint(assignTurns(errands, running)); got != want {
			t.Errorf("%s: got %s, want %s", nodes, got, want)
		}
	}
}

func TestNoTurnHasMoreThanHalfOfAnyModule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the cases must repeat
	for range 500 {
		errands := make([]errand, 1+random.IntN(30))
		running := map[copies]int{}
		for i := range errands {
			errands[i].broken = random.IntN(5) == 0
			for module := range 4 {
				if set := (copies{module: spec.Name(fmt.Sprint(module))}); random.IntN(2) == 0 {
					errands[i].interrupts = append(errands[i].interrupts, set)
					running[set]++
				}
			}
		}
		turns := assignTurns(errands, running)
		for set, all := range running {
			sizes := make([]int, len(errands))
			for i, e := range errands {
				if slices.Contains(e.interrupts, set) {
					sizes[turns[i]]++
				}
			}
			sizes = filter(sizes, func(size int) bool { return size > 0 })
			if sizes[0] != 1 || slices.Max(sizes) > max(all/2, 1) {
				t.Fatalf("the %d copies of %s change in turns of %v", all, set.module, sizes)
			}
		}
	}
}

func TestAThousandCopiesTakeThreeTurns(t *testing.T) {
	web := copies{module: "web"}
	errands := slices.Repeat([]errand{{interrupts: []copies{web}}}, 1000)
	if last := slices.Max(assignTurns(errands, map[copies]int{web: 1000})); last != 2 {
		t.Errorf("the last turn is %d", last)
	}
}
