package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/parallel"
)

// Entries implements Store. It doesn't ask for the registry's catalogue: what else is under
// the same path may be another project's.
func (r *Remote) Entries(ctx context.Context, names []string) ([]Entry, error) {
	var places []Place
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(r.memo.Keys(r.namesKey()), names...)))) {
		places = append(places, Place{Candidates, name}, Place{Mirror, name})
	}
	type answer struct {
		entries []Entry
		err     error
	}
	var entries []Entry
	for i, found := range parallel.Map(places, parallelRequests, func(place Place) (a answer) {
		a.entries, a.err = r.entriesIn(ctx, place)
		return a
	}) {
		if found.err != nil {
			return nil, fmt.Errorf("listing %s/%s: %w", r.location, places[i], found.err)
		}
		entries = append(entries, found.entries...)
	}
	return entries, nil
}

func (r *Remote) entriesIn(ctx context.Context, place Place) ([]Entry, error) {
	repository, err := r.Repository(ctx, place)
	if err != nil {
		return nil, err
	}
	tags, err := repository.Tags(ctx)
	var entries []Entry
	for _, tag := range tags {
		if !strings.HasPrefix(tag, keepPrefix) {
			continue
		}
		switch id, err := repository.Resolve(ctx, tag); {
		case err == nil && keepTag(id) == tag:
			entries = append(entries, Entry{Place: place, Digest: id})
		case err != nil && !errors.Is(err, image.ErrNotFound):
			return nil, err
		}
	}
	return entries, err
}

// Remove implements Store. It deletes manifests, parents first; their blobs are left to the
// registry's own garbage collection.
func (r *Remote) Remove(ctx context.Context, entry Entry, graph image.Graph, spared map[digest.Digest]bool) error {
	repository, err := r.Repository(ctx, entry.Place)
	if err != nil {
		return err
	}
	doomed := []v1.Descriptor{{Digest: entry.Digest}}
	for _, a := range graph.Attachments {
		if a.Tag != "" || spared[a.Subject] {
			continue
		}
		if list, err := repository.Resolve(ctx, image.ReferrersTag(a.Subject)); err == nil {
			doomed = append(doomed, v1.Descriptor{Digest: list})
		} else if !errors.Is(err, image.ErrNotFound) {
			return err
		}
	}
	for _, node := range slices.Backward(graph.Nodes()) {
		doomed = append(doomed, node.Descriptor)
	}
	deleted := map[digest.Digest]bool{}
	for _, manifest := range doomed {
		if id := manifest.Digest; !spared[id] && !deleted[id] {
			if deleted[id], err = true, repository.Delete(ctx, manifest); err != nil {
				return err
			}
		}
	}
	return r.memo.Set(r.listedKey(entry), "")
}
