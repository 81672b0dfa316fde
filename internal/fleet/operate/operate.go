// Package operate acts on what a node already runs: a command in a container, and a restart. It goes by the
// node's own ledger, so it applies nothing of the project.
package operate

import (
	"context"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
)

// Exec runs a command in a container, or in a throwaway copy of it, and returns the command's exit status.
func Exec(ctx context.Context, f *fleet.Fleet, node string, command protocol.Exec, streams engine.Streams) (status int, _ error) {
	err := f.Visit(ctx, node, func(client *protocol.Client) (err error) {
		status, err = client.Exec(ctx, command, streams, f.Show(node))
		return err
	})
	return status, err
}

// Restart starts a module's containers and services afresh, or one of them, and waits until each is ready.
func Restart(ctx context.Context, f *fleet.Fleet, node string, target protocol.Target) (restarted []protocol.Restarted, _ error) {
	err := f.Visit(ctx, node, func(client *protocol.Client) (err error) {
		restarted, err = client.Restart(ctx, target, f.Show(node))
		return err
	})
	return restarted, err
}
