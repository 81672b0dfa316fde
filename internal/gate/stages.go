package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/oci/store"
)

var errStillNeeded = errors.New("another image in the repository includes it")

// Run does one stage, with logins for upstream. Each can be run again from any point. A promotion is
// only a copy: the caller has it examined before, and again before it is served.
func (r *Resident) Run(ctx context.Context, task stage.Task, logins registry.Logins) stage.Outcome {
	err := r.with(task.Subject, func(g *Gate, j *job) error {
		switch task.Kind {
		case stage.Prepare:
			g.upstreams, j.from = r.upstreams(logins), &oci.Source{Location: task.Upstream, Digest: task.Digest}
			return j.then(ctx, g.confirmUpstream).then(ctx, g.read).then(ctx, g.copyToCandidates).err
		case stage.Promotion:
			j.entry.Area = store.Candidates
			return j.then(ctx, g.read).then(ctx, g.describe).then(ctx, g.copyToMirror).err
		default:
			return errors.Join(g.withdraw(ctx, j.entry.In(store.Mirror)), g.withdraw(ctx, j.entry.In(store.Candidates)))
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

// confirmUpstream asks even if the image is at hand, since waivers and signatures go by its upstream's name.
func (g *Gate) confirmUpstream(ctx context.Context, j *job) error {
	repository, err := g.upstreams.Open(ctx, *j.from)
	if err == nil {
		_, err = repository.Resolve(ctx, j.entry.Digest.String())
	}
	return j.copying(err)
}

func (g *Gate) copyToMirror(ctx context.Context, j *job) error {
	// This also tells the store where it can mount from.
	if _, err := g.store.Whole(ctx, j.entry, j.graph, false); err != nil {
		return err
	}
	return g.deliver(ctx, j, store.Mirror, j.graph.Blobs())
}

// withdraw deletes an image from one place, but nothing that the others there share with it.
func (g *Gate) withdraw(ctx context.Context, e store.Entry) error {
	listed, err := g.remote.Listed(ctx, e.Place)
	if err != nil {
		return err
	}
	spared, err := g.reachedFrom(ctx, g.store, e.Place, slices.DeleteFunc(listed, func(id digest.Digest) bool { return id == e.Digest }), nil)
	if err != nil {
		return fmt.Errorf("another image in %s can't be read, so there is no telling what it shares: %w", e.Place, err)
	} else if spared[e.Digest] {
		return errStillNeeded
	}
	graph, err := g.storedGraph(ctx, g.store, e)
	if err != nil && !errors.Is(err, oci.ErrNotFound) {
		return fmt.Errorf("reading it in %s: %w", e.Place, err)
	}
	// What is tagged goes first, since no collector would take that if the rest were cut short.
	for _, a := range append(slices.Clone(graph.Attachments), oci.Attachment{Manifest: v1.Descriptor{Digest: e.Digest}}) {
		if id := a.Manifest.Digest; id == e.Digest {
			err = g.store.Remove(ctx, e, graph, spared)
		} else if err = nil; a.Tag != "" && !spared[id] {
			err = g.store.Remove(ctx, store.Entry{Place: e.Place, Digest: id}, oci.Graph{}, spared)
		}
		if err != nil && !errors.Is(err, registry.ErrUncollected) {
			return fmt.Errorf("removing it from %s: %w", e.Place, err)
		}
	}
	return nil
}
