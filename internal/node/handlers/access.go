package handlers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Access, _ resource.Resource) Handler { return access{body} })
}

// access is only ever looked at.
type access struct{ *resource.Access }

func (a access) Observe(_ context.Context, node machine.Reader) (plan.Observation, error) {
	realPath := node.Root().Real(string(a.Path))
	switch err := node.Access(a.Path, a.Mode); {
	case errors.Is(err, fs.ErrNotExist):
		return plan.Observation{Differences: []string{realPath + " is missing"}}, nil
	case err != nil:
		difference := fmt.Sprintf("%s allows no %s: %v", realPath, a.Mode, err)
		return plan.Observation{Exists: true, Differences: []string{difference}}, nil
	default:
		return plan.Observation{Exists: true}, nil
	}
}

func (a access) Apply(ctx context.Context, node machine.Writer, _ plan.Step) error {
	found, err := a.Observe(ctx, node)
	if len(found.Differences) > 0 {
		return plan.Inaccessible(found)
	}
	return err
}

func (access) Remove(context.Context, machine.Writer) error { return nil }
