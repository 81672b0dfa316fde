package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project/spec"
)

// Result is the verdict on one image.
type Result struct {
	Name string `json:"name"`
	// Digest is empty if the image could not be resolved or composed.
	Digest digest.Digest `json:"digest"`
	// Tag is the one that led to the digest. Only plans and the status set it.
	Tag     string       `json:"tag,omitempty"`
	Scanner spec.Scanner `json:"scanner"`
	policy.Judgement
	// OnlyHeld means that nodes hold the digest, and the lock may pin another under its name.
	OnlyHeld bool `json:"-"`

	// subject leaves out the packages, which would be a third of a long run's memory. The cache has them.
	subject candidate
	// ecosystems are those of its packages.
	ecosystems []string
	// mirrored is set by admit, if the mirror has the image.
	mirrored *mirrored
	// err is why there was no scan to judge, or no promotion.
	err error
}

func (r Result) failed(err error) Result {
	r.Judgement = policy.Failure(err)
	r.err = err
	return r
}

func (r Result) names() []string { return r.subject.image.Names() }

// Layers says where each layer of the judged platforms came from.
func (r Result) Layers(ctx context.Context) ([]build.Layer, error) {
	if r.subject.err != nil {
		return nil, r.subject.err
	}
	return r.subject.session.Layers(ctx, r.subject.image)
}

// Trace returns what each judged platform has at a path, and for a link what that leads to.
func (r Result) Trace(ctx context.Context, path string) ([]build.File, error) {
	if r.subject.err != nil {
		return nil, r.subject.err
	}
	return r.subject.session.Trace(ctx, r.subject.image, path)
}

// JudgedAllPlatforms reports whether the verdict is for several platforms, whichever of them the nodes use.
func (r Result) JudgedAllPlatforms() bool {
	image := r.subject.image
	return len(image.Selection) == 0 && len(image.Platforms) > 1 && !image.AllPlatforms
}

// Accepted reports whether the image may be promoted and reach new nodes.
func (r Result) Accepted() bool { return r.Verdict == policy.Accepted }

// Judged reports whether the image was scanned, whatever came of that.
func (r Result) Judged() bool { return r.Verdict != policy.Failed && r.Verdict != policy.Pending }

// Package is one that an image has.
type Package struct {
	Name string `json:"name"`
	// Source is the distribution's source package, where that has another name.
	Source   string `json:"source,omitempty"`
	Version  string `json:"version"`
	Path     string `json:"path"`
	Platform string `json:"platform"`
}

// Find returns the image's packages of that name, or built from a source package of that name.
func (r Result) Find(ctx context.Context, name string) (found []Package, _ error) {
	if r.subject.err != nil {
		return nil, nil //nolint:nilerr // its verdict says why it has no packages
	}
	listed := r.subject.listPackages(ctx)
	for _, p := range listed.platforms {
		for _, installed := range slices.Concat(p.inventory.Installed, p.inventory.Uncovered) {
			own := Package{installed.Name, installed.Source, installed.Version, installed.Path, p.Platform.String()}
			if own.Source == own.Name {
				own.Source = ""
			}
			if strings.EqualFold(own.Name, name) || strings.EqualFold(own.Source, name) {
				found = append(found, own)
			}
		}
	}
	return found, listed.err
}

// Summary returns the verdict and its reason in a sentence.
func (r Result) Summary() string {
	if r.Verdict == policy.Failed {
		return fmt.Sprintf("image %s failed: %s", r.Name, r.Reason)
	}
	return fmt.Sprintf("image %s is %s: %s", r.Name, r.Verdict, r.Reason)
}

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
		if r.Verdict == policy.Rejected || r.Verdict == policy.Unassessed {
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
