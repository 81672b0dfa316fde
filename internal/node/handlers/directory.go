package handlers

import (
	"context"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Directory, _ resource.Resource) Handler { return directory{body} })
}

const defaultFolderMode resource.Mode = 0o755

type directory struct{ *resource.Directory }

func (d directory) Observe(_ context.Context, node machine.Reader) (plan.Observation, error) {
	want := wanted{kind: machine.Folder, mode: d.Mode, owner: machine.Unchanged}
	return compareOwned(node, d.Path, want, d.Ownership)
}

func (d directory) Apply(_ context.Context, node machine.Writer, _ plan.Step) error {
	owner, err := node.LookupOwner(d.Ownership, machine.Unchanged)
	if err != nil {
		return err
	}
	mode := defaultFolderMode
	if d.Mode != nil {
		mode = *d.Mode
	}
	if err := node.MakeFolder(d.Path, mode, owner); err != nil {
		return err
	}
	if err := node.RevertFolder(); err != nil {
		return err
	}
	if d.Mode == nil && owner == machine.Unchanged {
		return nil
	}
	return node.SetFolder(d.Mode, owner)
}

func (d directory) Remove(_ context.Context, node machine.Writer) error {
	if err := node.RevertFolder(); err != nil {
		return err
	}
	if d.Keep {
		return node.Disown(d.Path)
	}
	return node.Restore(d.Path)
}
