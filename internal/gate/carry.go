package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/store"
)

// Carried is an image on its way to another site. Its verdict doesn't travel.
type Carried struct {
	Name        string             `json:"name"`
	Digest      digest.Digest      `json:"digest"`
	Attachments []image.Attachment `json:"attachments,omitempty"`
	// Recipe is set for a composed image.
	Recipe digest.Digest `json:"recipe,omitempty"`
}

// composedKey is the memo's, for the image that a bundle has brought for a recipe.
func composedKey(name string, recipe digest.Digest) string {
	return fmt.Sprintf("composed %s %s", recipe, name)
}

// Cargo is admitted images, with every platform and attachment.
type Cargo struct {
	Images []Carried
	// Blobs include the manifests.
	Blobs []v1.Descriptor
	// Ecosystems are those that the project's own advisories were asked about.
	Ecosystems []string

	holders map[digest.Digest]Admitted
}

// Carry is for the results of Mirror, which must all be accepted.
func (g *Gate) Carry(results []Result) (*Cargo, error) {
	if err := Refusal(results); err != nil {
		return nil, err
	}
	cargo, settings := &Cargo{Images: []Carried{}, holders: map[digest.Digest]Admitted{}}, g.project.Spec.Gate
	for _, r := range results {
		cargo.Images = append(cargo.Images, Carried{r.Name, r.Digest, r.job.graph.Attachments, r.job.recipe})
		blobs := r.job.graph.Blobs()
		for _, node := range r.job.graph.Nodes() {
			blobs = append(blobs, node.Descriptor)
		}
		for _, b := range blobs {
			if cargo.holders[b.Digest].job == nil {
				cargo.holders[b.Digest], cargo.Blobs = Admitted{gate: g, job: r.job}, append(cargo.Blobs, b)
			}
		}
		for _, p := range r.job.platforms {
			if settings.Scanner == spec.Builtin || len(settings.Advisories) > 0 {
				cargo.Ecosystems = append(cargo.Ecosystems, p.inventory.Ecosystems()...)
			}
		}
	}
	return cargo, nil
}

// Open returns one of Blobs.
func (c *Cargo) Open(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	return c.holders[b.Digest].Open(ctx, b)
}

// Receive makes a candidate of an image whose blobs have been put into the embedded store.
// From there it goes the way of any other, with no need of its upstream.
func (g *Gate) Receive(ctx context.Context, carried Carried) (err error) {
	j := newJob(carried.Name, carried.Digest)
	if j.graph.Image, err = g.nodes(ctx, j, carried.Digest); err == nil {
		err = g.gather(ctx, j, among(carried.Attachments))
	}
	if err == nil {
		err = g.Embedded.List(ctx, j.entry.In(store.Candidates), j.graph)
	}
	if err == nil && carried.Recipe != "" {
		err = g.memo.Set(composedKey(carried.Name, carried.Recipe), carried.Digest.String())
	}
	if err != nil {
		return fmt.Errorf("image %s: %w", carried.Name, err)
	}
	return g.rememberAttachments(j)
}

// takeFromBundle gives a composed image the digest that a bundle has brought for its very
// recipe, if an input is missing here.
func (g *Gate) takeFromBundle(j *job, i project.Image) bool {
	brought, err := digest.Parse(g.memo.Get(composedKey(i.Name, j.recipe)))
	if err != nil {
		return false
	}
	for _, input := range i.Inputs(image.Linux(runtime.GOARCH), new(document.Faults)) { // composing reports those
		if _, err := os.Stat(project.Resolve(i.Folder, input.File)); errors.Is(err, fs.ErrNotExist) {
			j.entry.Digest, j.warnings = brought, append(j.warnings, input.File+" isn't here, so this is the image that a bundle brought")
			return true
		}
	}
	return false
}
