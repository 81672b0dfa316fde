package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/sbom"
)

const (
	sbomType           = "application/vnd.cyclonedx+json"
	platformAnnotation = "dev.outfit.platform"
)

// PublishOutcome is what became of a Publication.
type PublishOutcome string

// The outcomes.
const (
	Published PublishOutcome = "published"
	// AlreadyPublished was there, with all that is attached to it.
	AlreadyPublished PublishOutcome = "unchanged"
	// Withheld wasn't tried.
	Withheld     PublishOutcome = "withheld"
	NotPublished PublishOutcome = "failed"
)

// Publication is one image at one reference.
type Publication struct {
	Name      string         `json:"name"`
	Digest    digest.Digest  `json:"digest"`
	Reference string         `json:"reference"`
	Outcome   PublishOutcome `json:"outcome"`
	Reason    string         `json:"reason,omitempty"`
	// Replaced is what the tag named before, and Uploaded the bytes of the blobs that were sent.
	Replaced digest.Digest `json:"replaced,omitempty"`
	Uploaded int64         `json:"uploaded"`
}

// Publish copies those of Mirror's results that are accepted to where their images say. If any image couldn't be
// composed or scanned it copies none, since the rest may be of the same mistake.
func (g *Gate) Publish(ctx context.Context, images []project.Image, results []Result) ([]Publication, error) {
	session := g.Session()
	publisher := store.NewPublisher(session.registries, g.Embedded.Blobs, session.Remote)
	type pair struct {
		image  project.Image
		result Result
	}
	var pairs []pair
	for n, image := range images {
		pairs = append(pairs, pair{image, results[n]})
	}
	publications := slices.Concat(parallel.Map(pairs, parallelImages, func(current pair) (own []Publication) {
		r := current.result
		for _, repository := range current.image.Publications() {
			p := Publication{Name: r.Name, Digest: r.Digest, Reference: string(repository) + ":" + current.image.Label()}
			if reason := reasonToWithhold(r, results); reason != "" {
				p.Outcome = Withheld
				p.Reason = reason
			} else {
				p.settle(publish(ctx, publisher, r, string(repository)))
			}
			own = append(own, p)
		}
		return own
	})...)
	var errs []error
	for _, p := range publications {
		if p.Outcome == NotPublished {
			errs = append(errs, fmt.Errorf("publishing %s as %s: %s", p.Name, p.Reference, p.Reason))
		}
	}
	return publications, errors.Join(errs...)
}

func reasonToWithhold(r Result, all []Result) string {
	if !r.Accepted() {
		return "it is " + string(r.Verdict)
	}
	for _, other := range all {
		if !other.Judged() {
			return fmt.Sprintf("%s is %s", other.Name, other.Verdict)
		}
	}
	return ""
}

func (p *Publication) settle(receipt store.Receipt, err error) {
	p.Uploaded = receipt.Uploaded
	switch {
	case err != nil:
		p.Outcome = NotPublished
		p.Reason = err.Error()
	case receipt.Unchanged:
		p.Outcome = AlreadyPublished
	default:
		p.Outcome = Published
		if receipt.Before != p.Digest {
			p.Replaced = receipt.Before
		}
	}
}

func publish(ctx context.Context, publisher *store.Publisher, r Result, repository string) (store.Receipt, error) {
	image := r.subject.image
	switch {
	case r.mirrored == nil:
		return store.Receipt{}, errors.New("it has not been admitted")
	case len(image.Skipped) > 0:
		return store.Receipt{}, fmt.Errorf("it wasn't judged for %s; add that to gate.platforms, or leave it out of the image's platforms",
			oci.JoinPlatforms(image.Skipped))
	}
	graph, err := withSBOMs(r.subject.listPackages(ctx))
	if err != nil {
		return store.Receipt{}, err
	}
	open := func(b v1.Descriptor) (io.ReadCloser, error) { return r.mirrored.open(ctx, b) }
	return publisher.Publish(ctx, repository, image.Entry(), graph, open)
}

// withSBOMs attaches each platform's SBOM to the image's root, which is where tools look. They are dated as the
// image is, so that publishing again adds nothing.
func withSBOMs(subject inventoried) (oci.Graph, error) {
	if subject.err != nil {
		return oci.Graph{}, subject.err
	}
	created, err := build.SourceDate()
	if err != nil {
		return oci.Graph{}, err
	}
	blobs := subject.session.Copier.Local.Blobs
	graph := subject.image.Graph
	graph.Attachments = slices.Clone(graph.Attachments)
	graph.Attached = slices.Clone(graph.Attached)
	for _, p := range subject.platforms {
		about := sbom.Subject{Name: subject.image.Origin, Digest: p.Descriptor.Digest, Platform: p.Platform.String(), Created: created}
		write := func(w io.Writer) error { return sbom.Write(w, sbom.CycloneDX, about, p.inventory) }
		attachment, err := layers.Attach(blobs.Create, graph.Root(), sbomType, map[string]string{platformAnnotation: about.Platform}, write)
		if err != nil {
			return graph, err
		}
		nodes, err := oci.Nodes(blobs.Read, attachment.Manifest.Digest)
		if err != nil {
			return graph, err
		}
		graph.Attachments = append(graph.Attachments, attachment)
		graph.Attached = append(graph.Attached, nodes...)
	}
	return graph, nil
}
