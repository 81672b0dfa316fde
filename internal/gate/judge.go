package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/external"
)

// Judge copies or composes images into candidates and gives each a verdict. It promotes
// nothing.
func (g *Gate) Judge(ctx context.Context, pins Pins, images []project.Image) ([]Result, error) {
	return g.pass(ctx, pins, images, g.evaluate)
}

// Mirror is Judge, but promotes each accepted image straight after its verdict.
func (g *Gate) Mirror(ctx context.Context, pins Pins, images []project.Image) ([]Result, error) {
	return g.pass(ctx, pins, images, g.admit)
}

// pass plans all images before it copies any, so that each knows which blobs the store
// already holds for the others. From there each goes at its own pace.
func (g *Gate) pass(ctx context.Context, pins Pins, images []project.Image, conclude func(context.Context, *job) Result) ([]Result, error) {
	jobs := parallel.Map(images, parallelImages, func(i project.Image) *job { return g.declared(ctx, pins, i).then(ctx, g.plan) })
	defer g.announce("copying", jobs, func(j *job, b v1.Descriptor) bool { return !j.whole && !g.store.Knows(b) || g.awaitsIndex(j, b) })()
	results := parallel.Map(jobs, parallelImages, func(j *job) Result {
		return conclude(ctx, j.then(ctx, g.copyToCandidates).then(ctx, g.takeStock))
	})
	return results, ctx.Err()
}

// Promote evaluates each image again, against the advisories and waivers as they stand
// now, and brings the accepted ones into the mirror. It updates results.
func (g *Gate) Promote(ctx context.Context, results []Result) error {
	g.Advisories.Recheck()
	copy(results, parallel.Map(results, parallelImages, func(r Result) Result { return g.admit(ctx, r.job) }))
	return ctx.Err()
}

// admit is the only way into the mirror.
func (g *Gate) admit(ctx context.Context, j *job) Result {
	r := g.evaluate(ctx, j)
	if r.Accepted() && j.entry.Area != store.Mirror {
		if err := g.deliver(ctx, j, store.Mirror, j.graph.Blobs()); err != nil {
			r.err = fmt.Errorf("it was accepted, but promoting it failed: %w", err)
			r.Judgement = policy.Failure(r.err)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	j.accepted, j.promoted = r.Accepted(), j.entry.Area == store.Mirror && j.whole
	g.judged[resource.Image{Name: r.Name, Digest: r.Digest}] = j
	return r
}

func (g *Gate) evaluate(ctx context.Context, j *job) Result {
	r := Result{Name: j.name, Digest: j.entry.Digest, Scanner: g.project.Spec.Gate.Scanner, job: j, err: j.err}
	assessments := make([]policy.Assessment, len(j.platforms))
	for i := 0; i < len(j.platforms) && r.err == nil; i++ {
		assessments[i], r.err = g.assess(ctx, j, j.platforms[i])
	}
	if r.err == nil {
		r.Judgement = g.policy.Judge(j.names(), assessments, g.Now())
	} else if r.Judgement = policy.Failure(r.err); errors.Is(r.err, external.ErrPending) {
		r.Verdict = policy.Pending
	}
	if unsigned := cmp.Or(j.unsigned, j.made.unsigned); unsigned != "" && j.err == nil {
		r.Judgement = r.Unsigned(unsigned)
	}
	r.Warnings = append(r.Warnings, j.warnings...)
	if slices.ContainsFunc(j.graph.Nodes(), func(n oci.Node) bool { return slices.ContainsFunc(n.Manifest.Layers, oci.IsForeign) }) {
		r.Warnings = append(r.Warnings, "it is incomplete offline: its foreign layers stay at their URLs, which Outfit doesn't follow")
	}
	return r
}

// Unused returns the waivers and required signatures that matched nothing in results,
// which must cover all of the project's images.
func (g *Gate) Unused(results []Result) []string {
	var unused []string
	for _, w := range g.policy.Waivers {
		if !slices.ContainsFunc(results, func(r Result) bool {
			return slices.Contains(r.UsedWaivers, w) || r.err != nil && policy.Matches(w.Image, r.job.names()...)
		}) {
			unused = append(unused, w.String()+" matches nothing; remove it")
		}
	}
	for _, s := range g.project.Signers {
		if !slices.ContainsFunc(results, func(r Result) bool { return policy.Matches(s.Image, r.job.names()...) }) {
			unused = append(unused, fmt.Sprintf("gate.signatures names %s, which matches no image, so nothing is checked against %s", s.Image, s.Key))
		}
	}
	return unused
}
