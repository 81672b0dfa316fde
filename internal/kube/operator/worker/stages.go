package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
)

var errStillNeeded = errors.New("another image in the repository includes it")

// Run does one stage, with logins for upstream. Each can be run again from any point.
func (r *Runner) Run(ctx context.Context, task stage.Task, logins registry.Logins) stage.Outcome {
	pinned := r.pinned(task.Subject)
	err := r.inSession(task.Subject, logins, func(s *gate.Session) error {
		switch task.Kind {
		case stage.Prepare:
			pinned.Source = &oci.Source{Location: task.Upstream, Digest: task.Digest}
			return prepare(ctx, s.Copier, pinned)
		case stage.Promotion:
			return promote(ctx, s.Copier, pinned)
		default:
			return errors.Join(withdraw(ctx, s, pinned.In(store.Mirror)), withdraw(ctx, s, pinned.In(store.Candidates)))
		}
	})
	switch {
	case err == nil:
		return stage.Outcome{Result: stage.Succeeded}
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return stage.Outcome{Result: stage.Failed, Message: "it didn't end before its deadline"}
	case ctx.Err() != nil:
		return stage.Outcome{Result: stage.Unavailable, Message: "it was interrupted"}
	case errors.Is(err, registry.ErrUnavailable), errors.Is(err, errStillNeeded):
		return stage.Outcome{Result: stage.Unavailable, Message: stage.Brief(err.Error())}
	default:
		return stage.Outcome{Result: stage.Failed, Message: stage.Brief(err.Error())}
	}
}

// prepare asks upstream even if the image is at hand, since waivers and signatures go by its upstream's name.
func prepare(ctx context.Context, copier *mirror.Copier, pinned mirror.Pinned) error {
	if err := copier.ConfirmUpstream(ctx, pinned); err != nil {
		return err
	}
	image, err := copier.Read(ctx, mirror.Image{Pinned: pinned})
	if err != nil {
		return err
	}
	_, err = copier.Store(ctx, image)
	return err
}

// promote is only a copy, since a Job has no advisories. The operator has the digest examined
// right before, and again in the mirror before it is served.
func promote(ctx context.Context, copier *mirror.Copier, pinned mirror.Pinned) error {
	image, err := copier.Read(ctx, mirror.Image{Pinned: pinned, Area: store.Candidates})
	if err != nil {
		return err
	}
	image, err = copier.Describe(ctx, image)
	if err != nil {
		return err
	}
	// This tells the store where it can mount from.
	if _, err := copier.Target.Whole(ctx, image.Entry(), image.Graph, false); err != nil {
		return err
	}
	_, err = copier.Promote(ctx, image)
	return err
}

// withdraw deletes an image from one place, but nothing that the others there share with it.
func withdraw(ctx context.Context, s *gate.Session, entry store.Entry) error {
	listed, err := s.Remote.Listed(ctx, entry.Place)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(listed, func(id digest.Digest) bool { return id == entry.Digest })
	spared, err := s.Copier.Reachable(ctx, s.Remote, entry.Place, others, nil)
	if err != nil {
		return fmt.Errorf("another image in %s can't be read, so there is no telling what it shares: %w", entry.Place, err)
	}
	if spared[entry.Digest] {
		return errStillNeeded
	}
	graph, err := s.Copier.StoredGraph(ctx, s.Remote, entry)
	if err != nil && !errors.Is(err, oci.ErrNotFound) {
		return fmt.Errorf("reading it in %s: %w", entry.Place, err)
	}
	remove := func(entry store.Entry, graph oci.Graph) error {
		err := s.Remote.Remove(ctx, entry, graph, spared)
		if err != nil && !errors.Is(err, registry.ErrUncollected) {
			return fmt.Errorf("removing it from %s: %w", entry.Place, err)
		}
		return nil
	}
	// What is tagged goes first, since no garbage collector would take that if the rest were cut short.
	for _, a := range graph.Attachments {
		if a.Tag == "" || spared[a.Manifest.Digest] {
			continue
		}
		if err := remove(store.Entry{Place: entry.Place, Digest: a.Manifest.Digest}, oci.Graph{}); err != nil {
			return err
		}
	}
	return remove(entry, graph)
}
