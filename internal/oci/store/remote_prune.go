package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
)

// Entries implements Store. It doesn't ask for the registry's catalogue: what else is under
// the same path may be another project's.
func (r *Remote) Entries(ctx context.Context, names []string) ([]Entry, error) {
	var places []Place
	for _, name := range r.withUsedNames(names) {
		places = append(places, Place{Candidates, name}, Place{Mirror, name})
	}
	entries, errs := parallel.Try(places, parallelRequests, func(place Place) ([]Entry, error) { return r.entriesIn(ctx, place) })
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("listing %s/%s: %w", r.location, places[i], err)
		}
	}
	return slices.Concat(entries...), nil
}

// NameOf implements Store.
func (r *Remote) NameOf(place Place) string { return r.location + "/" + place.String() }

// withUsedNames adds the names that this cache has stored images under.
func (r *Remote) withUsedNames(names []string) []string {
	names = append(r.memo.Keys(r.namesKey()), names...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Listed returns the images that a place keeps.
func (r *Remote) Listed(ctx context.Context, place Place) ([]digest.Digest, error) {
	repository, err := r.Repository(ctx, place)
	if err != nil {
		return nil, err
	}
	tags, err := repository.Tags(ctx)
	var listed []digest.Digest
	for _, tag := range tags {
		if !strings.HasPrefix(tag, oci.KeepPrefix) {
			continue
		}
		switch id, err := repository.Resolve(ctx, tag); {
		case err == nil && oci.KeepTag(id) == tag:
			listed = append(listed, id)
		case err != nil && !errors.Is(err, oci.ErrNotFound):
			return nil, err
		}
	}
	return listed, err
}

func (r *Remote) entriesIn(ctx context.Context, place Place) (entries []Entry, _ error) {
	listed, err := r.Listed(ctx, place)
	for _, id := range listed {
		entries = append(entries, Entry{Place: place, Digest: id})
	}
	for _, id := range r.memo.Keys(r.orphanKey(place)) {
		entry := Entry{Place: place, Digest: digest.Digest(strings.TrimSuffix(id, orphanSuffix))}
		if !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// orphanKey starts the memo's key for a manifest that no tag leads to any more, but that
// hasn't been deleted yet. The suffix keeps the key from being swept with its digest.
func (r *Remote) orphanKey(place Place) string {
	return fmt.Sprintf("doomed %s %s ", r.location, place)
}

const orphanSuffix = " still"

func (r *Remote) noteOrphans(place Place, fact string, manifests ...digest.Digest) (err error) {
	for _, id := range manifests {
		err = cmp.Or(err, r.memo.Set(r.orphanKey(place)+id.String()+orphanSuffix, fact))
	}
	return err
}

// Remove implements Store. It deletes manifests, parents first; their blobs are left to the
// registry's own garbage collection.
func (r *Remote) Remove(ctx context.Context, entry Entry, graph oci.Graph, spared map[digest.Digest]bool) error {
	repository, err := r.Repository(ctx, entry.Place)
	if err != nil {
		return err
	}
	rest, err := manifestsToDelete(ctx, repository, graph, spared)
	if err != nil {
		return err
	}
	rest = slices.DeleteFunc(rest, func(id digest.Digest) bool { return id == entry.Digest })
	if err := r.noteOrphans(entry.Place, "yes", rest...); err != nil {
		return err
	}
	for _, id := range append([]digest.Digest{entry.Digest}, rest...) {
		err := repository.Delete(ctx, id)
		if id == entry.Digest && errors.Is(err, registry.ErrRetained) {
			return errors.Join(err, r.noteOrphans(entry.Place, "", rest...))
		}
		if err != nil {
			return err
		}
		if err := r.noteOrphans(entry.Place, "", id); err != nil {
			return err
		}
	}
	return r.memo.Set(r.listedKey(entry), "")
}

// manifestsToDelete returns an image's manifests that aren't spared, each before those that it names, and its lists of referrers.
func manifestsToDelete(ctx context.Context, repository *registry.Repository, graph oci.Graph, spared map[digest.Digest]bool) (manifests []digest.Digest, _ error) {
	add := func(id digest.Digest) {
		if !spared[id] && !slices.Contains(manifests, id) {
			manifests = append(manifests, id)
		}
	}
	for _, a := range graph.Attachments {
		if a.Tag != "" || spared[a.Subject] {
			continue
		}
		if list, err := repository.Resolve(ctx, oci.ReferrersTag(a.Subject)); err == nil {
			add(list)
		} else if !errors.Is(err, oci.ErrNotFound) {
			return nil, err
		}
	}
	for _, node := range slices.Backward(graph.Nodes()) {
		add(node.Descriptor.Digest)
	}
	return manifests, nil
}
