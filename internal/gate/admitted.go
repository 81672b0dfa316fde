package gate

import (
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/policy"
	"github.com/outfit/outfit/internal/store"
)

// Refusal returns an error that names each image that isn't accepted, or nil. It is a
// refusal by policy if any is rejected or unassessed.
func Refusal(results []Result) error {
	kind := fault.Failed
	var lines []string
	for _, r := range results {
		if r.Accepted() {
			continue
		}
		lines = append(lines, r.Summary())
		if r.Verdict != policy.Failed {
			kind = fault.Refused
		} else if r.err != nil && kind == fault.Failed {
			kind = fault.KindOf(r.err)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return kind.Errorf("%s", strings.Join(lines, "\n"))
}

// Summary returns the verdict and its reason in a sentence.
func (r Result) Summary() string {
	if r.Verdict == policy.Failed {
		return fmt.Sprintf("image %s failed: %s", r.Name, r.Reason)
	}
	return fmt.Sprintf("image %s is %s: %s", r.Name, r.Verdict, r.Reason)
}

// Supports returns an error if a judged image has no such platform.
func (g *Gate) Supports(i decl.Image, platform image.Platform) error {
	_, err := g.choose(i, platform)
	return err
}

// Admitted is one platform of an image in the mirror. It is the only way to get an
// image's blobs out of the gate.
type Admitted struct {
	image.Runnable
	store *store.Store
}

// Open returns the content of one of the image's blobs.
func (a Admitted) Open(id digest.Digest) (io.ReadCloser, error) { return a.store.Open(id) }

// Admitted returns an image for a node's platform, if the mirror lists it.
func (g *Gate) Admitted(i decl.Image, platform image.Platform) (Admitted, error) {
	listed, err := g.store.Lists(store.Mirror, i.Name, i.Digest)
	if err != nil {
		return Admitted{}, err
	}
	if !listed {
		return Admitted{}, fault.Refused.Errorf("image %s has not been admitted", i)
	}
	runnable, err := g.choose(i, platform)
	return Admitted{runnable, g.store}, err
}

func (g *Gate) choose(i decl.Image, platform image.Platform) (image.Runnable, error) {
	runnables, err := image.Runnables(g.store.Read, i.Digest)
	if err != nil {
		return image.Runnable{}, fmt.Errorf("image %s: %w", i.Name, err)
	}
	chosen, err := image.Choose(runnables, platform)
	if err != nil {
		return chosen, fmt.Errorf("image %s: %w", i.Name, err)
	}
	return chosen, nil
}
