package handlers

import (
	"context"
	"io"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// seed is a file that is written where there is none, and then belongs to a program.
type seed struct{ file }

func (s seed) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	if found, err := machine.LookFor(node, s.Path, false); err == nil && found.Kind != machine.Nothing {
		return plan.Observation{Exists: true}, nil
	}
	return s.file.Observe(ctx, node)
}

// Apply gets an update only for a new mode, owner or secret, or for a seed that is missing.
func (s seed) Apply(ctx context.Context, node machine.Writer, step plan.Step) error {
	found, err := machine.LookFor(node, s.Path, false)
	switch {
	case err != nil:
		return err
	case found.Kind == machine.Nothing:
		return s.write(ctx, node, step)
	case step.Action == plan.Create || found.Kind != machine.File:
		return nil
	}
	untouched, err := node.IsAsWritten(s.Path)
	switch {
	case err != nil:
		return err
	case untouched:
		return s.write(ctx, node, step)
	case step.Action == plan.Update:
		return s.updateChanged(node, found)
	default:
		return nil
	}
}

// write journals the content, since a later definition may have another and leave the file alone.
func (s seed) write(ctx context.Context, node machine.Writer, step plan.Step) error {
	written := machine.Placed{Kind: machine.File, Mode: s.Mode, Digest: s.FilledDigest(node.OpenSecret)}
	if err := node.Place(map[resource.Path]machine.Placed{s.Path: written}); err != nil {
		return err
	}
	return s.file.Apply(ctx, node, step)
}

// updateChanged gives the declared mode and owner to what the program has written.
func (s seed) updateChanged(node machine.Writer, found machine.Found) error {
	for _, secret := range s.Secrets {
		text, err := readText(node, s.Path)
		if err != nil {
			return err
		}
		if value, err := node.OpenSecret(secret); err == nil && !strings.Contains(text, value) {
			node.Warnf("%s is a seed that has been changed, so it didn't get the secret %s; edit it, or delete it and apply again", s.Path, secret.Name)
		}
	}
	owner, err := node.LookupOwner(s.Ownership, found.Owner)
	if err != nil || len(attributeDifferences(found, wanted{mode: &s.Mode, owner: owner})) == 0 {
		return err
	}
	return node.Read(s.Path, func(content io.Reader) error { return node.WriteFile(s.Path, content, s.Mode, owner) })
}

func (s seed) Remove(_ context.Context, node machine.Writer) error {
	found, err := node.Lstat(s.Path)
	if err != nil {
		return err
	}
	untouched, err := node.IsAsWritten(s.Path)
	if err != nil {
		return err
	}
	if untouched || found.Kind == machine.Nothing {
		return node.Restore(s.Path)
	}
	node.Notef("%s stays, since it isn't as Outfit wrote it", s.Path)
	return node.Disown(s.Path)
}
