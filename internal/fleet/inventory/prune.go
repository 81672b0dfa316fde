package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/prune"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// PruneOptions say which project to prune, and how.
type PruneOptions struct {
	Folder   string
	Progress progress.Reporter
	// Open reads the project once Prune has its cache to itself. Its gate must have the option Alone.
	Open func(context.Context) (*fleet.Fleet, error)
	// Confirm, unless nil, is asked before any image is removed. An error stops the prune.
	Confirm func(*prune.Plan) error
}

// PruneResult is how far a prune came.
type PruneResult struct {
	// Plan is nil if none could be made.
	*prune.Plan
	// Started means that the plan was run, so its images have their outcomes.
	Started bool
}

// Prune removes from the project's store the images that no lock, node or kept release needs.
func Prune(ctx context.Context, options PruneOptions) (PruneResult, error) {
	p, err := project.Bare(options.Folder)
	if err != nil {
		return PruneResult{}, err
	}
	lock, err := gate.Exclude(ctx, p.Cache, options.Progress)
	if err != nil {
		return PruneResult{}, err
	}
	defer lock.Close()
	// The project is read again, because whoever was waited for may have changed it.
	f, err := options.Open(ctx)
	if err != nil {
		return PruneResult{}, err
	}
	planned, err := planPrune(ctx, f)
	if err != nil {
		return PruneResult{}, err
	}
	if len(planned.Images) > 0 && options.Confirm != nil {
		confirmed, err := confirmPrune(ctx, f, planned, options.Confirm)
		if err != nil {
			return PruneResult{Plan: planned}, err
		}
		planned = confirmed
	}
	return PruneResult{Plan: planned, Started: true}, planned.Run(ctx)
}

// confirmPrune asks the nodes again after the user, who may have taken a long time.
func confirmPrune(ctx context.Context, f *fleet.Fleet, shown *prune.Plan, confirm func(*prune.Plan) error) (*prune.Plan, error) {
	if err := confirm(shown); err != nil {
		return nil, err
	}
	current, err := planPrune(ctx, f)
	if err != nil {
		return nil, err
	}
	return current, current.Within(shown)
}

// planPrune asks every node what it holds, and finds the images that nothing needs. One
// node that can't tell stops it.
func planPrune(ctx context.Context, f *fleet.Fleet) (*prune.Plan, error) {
	var mu sync.Mutex
	var held []resource.Image
	err := fleet.EachNode(f.Project.NodeNames(), func(name spec.Name) error {
		images, err := heldBy(ctx, f, name)
		mu.Lock()
		defer mu.Unlock()
		held = append(held, images...)
		return err
	})
	if err != nil {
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
	}
	if err != nil {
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
