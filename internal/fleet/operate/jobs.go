package operate

import (
	"context"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// RunJob starts a job out of turn, and returns its run once that has ended.
func RunJob(ctx context.Context, f *fleet.Fleet, node string, target protocol.Target) (run resource.JobRun, _ error) {
	err := f.Visit(ctx, node, func(client *protocol.Client) (err error) {
		run, err = client.RunJob(ctx, target, f.Show(node))
		return err
	})
	return run, err
}
