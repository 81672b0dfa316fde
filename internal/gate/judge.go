package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/scan/external"
)

// Judge copies or composes images into candidates and gives each a verdict. It promotes nothing.
func (g *Gate) Judge(ctx context.Context, pins pin.Pins, images []project.Image, nodes NodePlatforms) ([]Result, error) {
	return g.pass(ctx, pins, images, nodes, func(image inventoried) Result { return g.judge(ctx, image, g.policy) })
}

// Mirror is Judge, but promotes each accepted image straight after its verdict.
func (g *Gate) Mirror(ctx context.Context, pins pin.Pins, images []project.Image, nodes NodePlatforms) ([]Result, error) {
	return g.pass(ctx, pins, images, nodes, func(image inventoried) Result { return g.admit(ctx, image) })
}

// pass plans all images before it copies any, so that each knows which blobs the store
// already holds for the others. From there each goes at its own pace.
func (g *Gate) pass(
	ctx context.Context, pins pin.Pins, images []project.Image, nodes NodePlatforms, conclude func(inventoried) Result,
) ([]Result, error) {
	candidates := g.planDeclared(ctx, pins, images, nodes)
	copier := g.Session().Copier
	counted, done := copier.Announce(ctx, "copying", imagesOf(candidates...), copier.StoringDownloads)
	defer done()
	results := parallel.Map(candidates, parallelImages, func(c candidate) Result {
		return conclude(c.store(counted).listPackages(counted))
	})
	g.forgetFailures(results...)
	return results, ctx.Err()
}

// forgetFailures ends a call. The images of one call share a failure to read the advisories, but the next call tries again.
func (g *Gate) forgetFailures(results ...Result) {
	if slices.ContainsFunc(results, func(r Result) bool { return r.err != nil }) {
		g.Advisories.Recheck()
	}
}

// planDeclared composes those of the project's images that need it, and finds the manifests of all.
func (g *Gate) planDeclared(ctx context.Context, pins pin.Pins, images []project.Image, nodes NodePlatforms) []candidate {
	session := g.Session()
	used := nodes.byOrigin(g.config.Images)
	builder := g.Builder(pins.Pins)
	defer builder.Close()
	return parallel.Map(images, parallelImages, func(declared project.Image) candidate {
		pinned, err := builder.Build(ctx, declared)
		pinned.Pinned = g.withPlatforms(session, pinned.Pinned, used[declared.Origin])
		c := session.plan(ctx, pinned, err)
		if c.err != nil && g.cameInPart(c.image.Pinned) {
			c.err = fmt.Errorf("%w; a bundle brought only some of its platforms, and gate.registry needs all: "+
				"export it from a project that has a gate.registry too", c.err)
		}
		return c
	})
}

// Examine judges an image that has been read, where it lies, by a policy in place of the gate's own.
func (g *Gate) Examine(ctx context.Context, session *Session, image mirror.Image, by policy.Policy) Result {
	return g.judge(ctx, candidate{session: session, image: image}.listPackages(ctx), by)
}

// judge gives the verdict of the advisories and waivers as they stand now.
func (g *Gate) judge(ctx context.Context, subject inventoried, by policy.Policy) Result {
	image := subject.image
	r := Result{Name: image.Name, Digest: image.Digest, Scanner: g.config.Settings.Scanner, subject: subject.candidate, ecosystems: subject.ecosystems()}
	assessments, err := g.assessAll(ctx, subject)
	if err == nil {
		r.Judgement = by.Judge(image.Names(), assessments, g.Now())
	} else {
		r = r.failed(err)
		r.Judgement = r.WithEndOfLife(subject.lifetimes(), g.Now())
	}
	if image.Name == resource.ResticImage { // which must never stand between users and their data
		r.Judgement = r.OnlyWarning()
	}
	if g.Brief {
		r.Findings = policy.Decisive(r.Findings)
	}
	if errors.Is(err, external.ErrPending) {
		r.Verdict = policy.Pending
	}
	if unsigned := cmp.Or(image.Unsigned, subject.composition.UnsignedPart); unsigned != "" && subject.err == nil {
		r.Judgement = r.Unsigned(unsigned)
	}
	if err == nil && len(image.Skipped) > 0 {
		r.NotCovered = append(r.NotCovered, "the platforms that weren't judged: "+oci.JoinPlatforms(sortedPlatforms(image.Skipped)))
	}
	r.Warnings = slices.Concat(r.Warnings, subject.composition.Warnings, image.Warnings)
	if slices.ContainsFunc(image.Platforms, func(p oci.Runnable) bool { return p.Manifest.HasForeignLayers() }) {
		r.Warnings = append(r.Warnings, "it is incomplete offline: its foreign layers stay at their URLs, which Outfit doesn't follow")
	}
	return r
}

// Unused returns the waivers, required signatures and VEX files that matched nothing in results,
// which must cover all of the project's images.
func (g *Gate) Unused(results []Result) []string {
	var unused []string
	for _, w := range g.policy.Waivers {
		mayBeUsed := func(r Result) bool {
			return slices.Contains(r.UsedWaivers, w) || r.err != nil && policy.Matches(w.Image, r.names()...)
		}
		if !slices.ContainsFunc(results, mayBeUsed) {
			unused = append(unused, w.String()+" matches nothing; remove it")
		}
	}
	unused = append(unused, g.unusedSignatures(func(pattern string) bool {
		return slices.ContainsFunc(results, func(r Result) bool { return policy.Matches(pattern, r.names()...) })
	})...)
	return append(unused, g.unusedVEX(results)...)
}
