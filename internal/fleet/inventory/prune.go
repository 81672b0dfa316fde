package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// PlanPruning asks every node what it holds, and finds the images that nothing needs. One
// node that can't tell stops it.
func PlanPruning(ctx context.Context, f *fleet.Fleet) (*prune.Plan, error) {
	var mu sync.Mutex
	var held []resource.Image
	if err := fleet.EachNode(allNodes(f), func(name spec.Name) error {
		images, err := heldBy(ctx, f, name)
		mu.Lock()
		defer mu.Unlock()
		held = append(held, images...)
		return err
	}); err != nil {
		return nil, fmt.Errorf("%w\nnothing was removed, because there is no telling which images the nodes need", err)
	}
	for _, setup := range f.Project.State.Setups {
		held = append(held, setup.Images()...)
	}
	return prune.NewPlan(ctx, f.Gate, f.Project, fleet.SortedImages(held))
}

func heldBy(ctx context.Context, f *fleet.Fleet, name spec.Name) ([]resource.Image, error) {
	client, err := f.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) && f.Project.State.Nodes[name].Confirmed().Release == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer client.Close()
	report, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.CheckRelease(name, client.Hello); err != nil {
		return nil, err
	}
	if client.Release.Unsettled() || slices.ContainsFunc(report.Applied, func(a plan.Applied) bool { return a.Pending }) {
		return nil, errors.New("an apply left it unfinished, or is still running; finish that first")
	}
	return client.Held, nil
}

func allNodes(f *fleet.Fleet) []spec.Name { return slices.Sorted(maps.Keys(f.Project.Spec.Nodes)) }
