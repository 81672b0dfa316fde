package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// PlanPruning asks every node what it holds, and finds the images that nothing needs. One
// node that can't tell stops it.
func (f *Fleet) PlanPruning(ctx context.Context) (*gate.Pruning, error) {
	var mu sync.Mutex
	var held []resource.Image
	if err := eachNode(f.allNodes(), func(n *Node) error {
		images, err := f.heldBy(ctx, n)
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
	return f.Gate.PlanPruning(ctx, sortedImages(held))
}

func (f *Fleet) heldBy(ctx context.Context, n *Node) ([]resource.Image, error) {
	client, err := f.connect(ctx, n.Name, ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) && f.Project.State.Nodes[n.Name].Confirmed().Release == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer client.Close()
	report, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.checkRelease(n.Name, client.Hello); err != nil {
		return nil, err
	}
	if client.Release.Unsettled() || slices.ContainsFunc(report.Applied, func(a plan.Applied) bool { return a.Pending }) {
		return nil, errors.New("an apply left it unfinished, or is still running; finish that first")
	}
	return client.Held, nil
}
