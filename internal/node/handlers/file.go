package handlers

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.File, r resource.Resource) Handler {
		if body.Seed {
			return seed{file{body, r.Key()}}
		}
		return file{body, r.Key()}
	})
}

// rootOwner owns the files that state no owner.
var rootOwner = machine.Owner{}

type file struct {
	*resource.File
	key resource.Key
}

func (f file) Observe(_ context.Context, node machine.Reader) (plan.Observation, error) {
	want := wanted{kind: machine.File, mode: &f.Mode, owner: rootOwner, digest: f.FilledDigest(node.OpenSecret)}
	before, applied := node.Entry(f.key).Resource.Body.(*resource.File)
	if applied {
		want.lastWritten = before.FilledDigest(node.OpenSecret)
	} else {
		before = &resource.File{}
	}
	if len(f.Secrets)+len(before.Secrets) > 0 {
		want.unfilled = &before.Content
	}
	return compareOwned(node, f.Path, want, f.Ownership)
}

// Prepare verifies a large file's blob, which may have lain on the node for several releases.
func (f file) Prepare(_ context.Context, node machine.Reader) error {
	if f.Blob == "" {
		return nil
	}
	if err := node.ReadBlob(f.Blob, func(io.Reader) error { return nil }); err != nil {
		return fmt.Errorf("the node's copy of its content: %w", err)
	}
	return nil
}

func (f file) Apply(_ context.Context, node machine.Writer, _ plan.Step) error {
	owner, err := node.LookupOwner(f.Ownership, rootOwner)
	if err != nil {
		return err
	}
	write := func(content io.Reader) error { return node.WriteFile(f.Path, content, f.Mode, owner) }
	if f.Blob != "" {
		return node.ReadBlob(f.Blob, write)
	}
	content, err := resource.FillSecrets(f.Content, "", f.Secrets, node.OpenSecret)
	if err != nil {
		return err
	}
	return write(strings.NewReader(content))
}

func (f file) Remove(_ context.Context, node machine.Writer) error { return node.Restore(f.Path) }
