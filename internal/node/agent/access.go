package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// access is only ever looked at.
type access struct{ *resource.Access }

func (a access) observe(_ context.Context, n *node) (plan.Observation, error) {
	path, needed := n.host.Real(string(a.Path)), uint32(unix.R_OK)
	if a.Mode == resource.Write {
		needed |= unix.W_OK
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return plan.Observation{Differences: []string{path + " is missing"}}, nil
	}
	if err := unix.Access(path, needed); err != nil {
		return plan.Observation{Exists: true, Differences: []string{fmt.Sprintf("%s allows no %s: %v", path, a.Mode, err)}}, nil
	}
	return plan.Observation{Exists: true}, nil
}

func (a access) apply(ctx context.Context, w *work, _ plan.Step) error {
	found, err := a.observe(ctx, w.node)
	if len(found.Differences) > 0 {
		return plan.Inaccessible(found)
	}
	return err
}

func (access) remove(context.Context, *work) error { return nil }
