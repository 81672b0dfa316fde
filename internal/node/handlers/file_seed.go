package handlers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// seed is a file that is written where there is none, and then belongs to a program.
type seed struct{ file }

func (s seed) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	found, err := machine.LookFor(node, s.Path, false)
	if err != nil || found.Kind == machine.Nothing {
		return s.file.Observe(ctx, node)
	}
	differences, err := s.compareSecrets(node, found)
	return plan.Observation{Exists: true, Differences: differences}, err
}

// compareSecrets finds the old values that a program has written back, and fails if a new one couldn't be put in.
func (s seed) compareSecrets(node machine.Reader, found machine.Found) (differences []string, _ error) {
	secrets := slices.DeleteFunc(s.seededSecrets(node), func(secret seededSecret) bool { return !secret.changes && len(secret.former) == 0 })
	if len(secrets) == 0 {
		return nil, nil
	}
	if untouched, err := node.IsAsWritten(s.Path); err != nil || untouched && slices.ContainsFunc(secrets, seededSecret.isChanging) {
		return nil, err
	}
	var text string
	if found.Kind == machine.File {
		var err error
		if text, err = readText(node, s.Path); err != nil {
			return nil, err
		}
	}
	for _, secret := range secrets {
		_, hasFormer := secret.replaceIn(text)
		switch {
		case secret.isIn(text):
		case secret.changes && !hasFormer:
			return nil, fmt.Errorf("%s is a seed that has been changed, and the old value of the secret %s can't be found in it, so it would miss the new one; "+
				"put the new value in the file, delete the file, or, if the program keeps the secret elsewhere, change it there and take it out of the seed",
				s.Path, secret.name)
		case !secret.changes && hasFormer:
			differences = append(differences,
				fmt.Sprintf("it has an old value of the secret %s again; if its program writes that back as it exits, stop the program before you apply", secret.name))
		}
	}
	return differences, nil
}

// Apply gets an update only for a new mode, owner or secret, or for a seed that is missing.
func (s seed) Apply(ctx context.Context, node machine.Writer, step plan.Step) error {
	found, err := machine.LookFor(node, s.Path, false)
	switch {
	case err != nil:
		return err
	case found.Kind == machine.Nothing:
		return s.write(ctx, node, step)
	case found.Kind != machine.File:
		return nil
	case step.KeepsContent:
		return s.setAttributes(node, found)
	}
	untouched, err := node.IsAsWritten(s.Path)
	switch {
	case err != nil:
		return err
	case untouched && step.Action != plan.Create:
		return s.write(ctx, node, step)
	default:
		return s.updateChanged(node, found, step)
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

// updateChanged gives what the program has written the secrets' new values, and in an update the declared mode and owner.
func (s seed) updateChanged(node machine.Writer, found machine.Found, step plan.Step) (err error) {
	mode, owner := found.Mode, found.Owner
	if step.Action == plan.Update {
		mode = s.Mode
		if owner, err = node.LookupOwner(s.Ownership, found.Owner); err != nil {
			return err
		}
	}
	if len(s.Secrets) > 0 {
		text, err := readText(node, s.Path)
		if err != nil {
			return err
		}
		if rotated := s.withNewSecrets(node, text); rotated != text {
			return node.WriteFile(s.Path, strings.NewReader(rotated), mode, owner)
		}
	}
	if len(attributeDifferences(found, wanted{mode: &mode, owner: owner})) == 0 {
		return nil
	}
	return node.SetFile(mode, owner)
}

func (s seed) setAttributes(node machine.Writer, found machine.Found) error {
	owner, err := node.LookupOwner(s.Ownership, found.Owner)
	if err != nil {
		return err
	}
	return node.SetFile(s.Mode, owner)
}

func (s seed) withNewSecrets(node machine.Writer, text string) string {
	for _, secret := range s.seededSecrets(node) {
		replaced, found := secret.replaceIn(text)
		if found && secret.value != "" {
			text = replaced
		} else if !secret.isIn(text) {
			node.Warnf("%s is a seed that isn't as Outfit would write it, and it lacks the secret %s; edit it, or delete it and apply again", s.Path, secret.name)
		}
	}
	return text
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
