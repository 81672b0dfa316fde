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
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/sbom"
)

const (
	billType           = "application/vnd.cyclonedx+json"
	platformAnnotation = "dev.outfit.platform"
)

// Publishing is what became of a Publication.
type Publishing string

// The outcomes.
const (
	Published Publishing = "published"
	// AlreadyPublished was there, with all that is attached to it.
	AlreadyPublished Publishing = "unchanged"
	// Withheld wasn't tried.
	Withheld     Publishing = "withheld"
	NotPublished Publishing = "failed"
)

// Publication is one image at one reference.
type Publication struct {
	Name      string        `json:"name"`
	Digest    digest.Digest `json:"digest"`
	Reference string        `json:"reference"`
	Outcome   Publishing    `json:"outcome"`
	Reason    string        `json:"reason,omitempty"`
	// Replaced is what the tag named before, and Uploaded the bytes of the blobs that were sent.
	Replaced digest.Digest `json:"replaced,omitempty"`
	Uploaded int64         `json:"uploaded"`
}

// Publish copies those of Mirror's results that are accepted to where their images say. If any image couldn't be
// composed or scanned it copies none, since the rest may be of the same mistake.
func (g *Gate) Publish(ctx context.Context, images []project.Image, results []Result) ([]Publication, error) {
	broken := slices.IndexFunc(results, func(r Result) bool { return !r.Judged() })
	publisher := store.NewPublisher(g.registries, g.Embedded.Blobs, g.remote)
	numbers := make([]int, len(images))
	for n := range numbers {
		numbers[n] = n
	}
	publications := slices.Concat(parallel.Map(numbers, parallelImages, func(n int) (own []Publication) {
		i, r := images[n], results[n]
		for _, repository := range i.Publications() {
			p := Publication{Name: r.Name, Digest: r.Digest, Reference: string(repository) + ":" + i.Label(), Outcome: Withheld}
			switch {
			case !r.Accepted():
				p.Reason = "it is " + string(r.Verdict)
			case broken >= 0:
				p.Reason = fmt.Sprintf("%s is %s", results[broken].Name, results[broken].Verdict)
			default:
				p.settle(g.publish(ctx, publisher, r.job, string(repository)))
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

func (p *Publication) settle(receipt store.Receipt, err error) {
	switch p.Outcome, p.Uploaded = Published, receipt.Uploaded; {
	case err != nil:
		p.Outcome, p.Reason = NotPublished, err.Error()
	case receipt.Unchanged:
		p.Outcome = AlreadyPublished
	case receipt.Before != p.Digest:
		p.Replaced = receipt.Before
	}
}

func (g *Gate) publish(ctx context.Context, publisher *store.Publisher, j *job, repository string) (store.Receipt, error) {
	if !j.accepted || !j.promoted {
		return store.Receipt{}, errors.New("it has not been admitted")
	}
	graph, err := g.withBills(j)
	if err != nil {
		return store.Receipt{}, err
	}
	admitted := Admitted{gate: g, job: j}
	return publisher.Publish(ctx, repository, j.entry, graph, func(b v1.Descriptor) (io.ReadCloser, error) { return admitted.Open(ctx, b) })
}

// withBills attaches each platform's SBOM to the image's root, which is where tools look. They are dated as the
// image is, so that publishing again adds nothing.
func (g *Gate) withBills(j *job) (oci.Graph, error) {
	graph := oci.Graph{Image: j.graph.Image, Attachments: slices.Clone(j.graph.Attachments), Attached: slices.Clone(j.graph.Attached)}
	created, err := sourceDate()
	if err != nil {
		return graph, err
	}
	for _, p := range j.platforms {
		subject := sbom.Subject{Name: j.origin, Digest: p.Descriptor.Digest, Platform: p.Platform.String(), Created: created}
		bill, err := layers.Attach(g.Embedded.Blobs.Create, graph.Root(), billType, map[string]string{platformAnnotation: subject.Platform}, func(w io.Writer) error {
			return sbom.Write(w, sbom.CycloneDX, subject, p.inventory)
		})
		if err != nil {
			return graph, err
		}
		nodes, err := oci.Nodes(g.Embedded.Blobs.Read, bill.Manifest.Digest)
		if err != nil {
			return graph, err
		}
		graph.Attachments, graph.Attached = append(graph.Attachments, bill), append(graph.Attached, nodes...)
	}
	return graph, nil
}
