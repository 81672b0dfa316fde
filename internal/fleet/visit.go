package fleet

import (
	"context"
	"errors"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
)

// Visit connects to the node that a user has named, for work on what it runs. It leaves a node that was never applied untouched.
func (f *Fleet) Visit(ctx context.Context, node string, work func(*protocol.Client) error) error {
	names, err := f.Project.Nodes([]string{node})
	if err != nil {
		return err
	}
	client, err := f.Connect(ctx, names[0], ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) {
		err = fault.Invalid.Errorf("%w", err)
	} else if err == nil {
		defer client.Close()
		err = work(client)
	}
	return NodeError(names[0], err)
}

// Show returns what tells the user of a node's notes and warnings.
func (f *Fleet) Show(node string) func(protocol.Event) {
	return func(event protocol.Event) {
		if event.Note != "" {
			f.Progress.Note(node + ": " + event.Note)
		}
		if event.Warning != "" {
			f.Progress.Warn(node + ": " + event.Warning)
		}
	}
}
