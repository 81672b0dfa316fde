package inventory

import (
	"context"
	"errors"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
)

// Logs hands over the lines of a module's containers and services on a node, with its secrets taken out.
func Logs(ctx context.Context, f *fleet.Fleet, node string, wanted protocol.Logs, onLine func(protocol.Line)) error {
	names, err := f.Project.Nodes([]string{node})
	if err != nil {
		return err
	}
	client, err := f.Connect(ctx, names[0], ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) {
		err = fault.Invalid.Errorf("%w", err)
	} else if err == nil {
		defer client.Close()
		err = client.Logs(ctx, wanted, func(event protocol.Event) {
			if event.Log != nil {
				onLine(*event.Log)
			}
		})
	}
	return fleet.NodeError(names[0], err)
}
