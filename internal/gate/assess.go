package gate

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/scan/external"
	"github.com/outfit/outfit/internal/scan/osv"
)

type scanner interface {
	Assess(ctx context.Context, platform external.Image) (policy.Assessment, error)
}

// newProgram returns nil for a scanner that isn't a program.
func newProgram(name spec.Scanner, offline bool) scanner {
	options := external.Options{Offline: offline}
	switch name {
	case spec.Trivy:
		return external.NewTrivy(options)
	case spec.Grype:
		return external.NewGrype(options)
	default:
		return nil
	}
}

func (g *Gate) assessAll(ctx context.Context, subject inventoried) ([]policy.Assessment, error) {
	if subject.err != nil {
		return nil, subject.err
	}
	var assessments []policy.Assessment
	for _, p := range subject.platforms {
		a, err := g.assess(ctx, subject.candidate, p)
		if err != nil {
			return nil, err
		}
		a.Findings = g.annotate(subject.image, p, a.Findings)
		assessments = append(assessments, a)
	}
	return assessments, nil
}

// assess finds one platform's vulnerabilities with the configured scanner.
func (g *Gate) assess(ctx context.Context, c candidate, p platform) (policy.Assessment, error) {
	// Another scanner might follow a foreign layer's URLs.
	if g.config.Settings.Scanner == spec.Builtin || p.Manifest.HasForeignLayers() {
		return g.assessHere(ctx, p)
	}
	ask := g.askProgram
	if g.config.Settings.Scanner == spec.Zot {
		ask = g.askZot
	}
	a, err := ask(ctx, c, p)
	if err != nil {
		return a, err
	}
	a.Findings = p.inventory.Locate(a.Findings)
	return g.supplement(ctx, a, p)
}

// supplement adds to another scanner's answer. Advisories that the project names itself always count, and
// only they can speak for the packages that a composed image took files from.
func (g *Gate) supplement(ctx context.Context, a policy.Assessment, p platform) (policy.Assessment, error) {
	scanner := g.config.Settings.Scanner
	a.Gaps = append(a.Gaps, p.copied.Gaps...)
	if len(g.config.Settings.Advisories) == 0 {
		if copied := p.copied.Installed; len(copied) > 0 {
			a.Gaps = append(a.Gaps, fmt.Sprintf("%s is from its donor's package %s, which %s can't see; name advisories for it in gate.advisories",
				copied[0].Path, copied[0].Name, scanner))
		}
		return a, nil
	}
	own, err := g.assessHere(ctx, p)
	for _, ecosystem := range p.copied.Ecosystems() {
		if !slices.ContainsFunc(own.Covered, func(c policy.Covered) bool { return c.Ecosystem == ecosystem }) {
			a.Gaps = append(a.Gaps, fmt.Sprintf("it has files of %s packages, which %s can't see and gate.advisories has no record for",
				ecosystem, scanner))
		}
	}
	return a.With(own), err
}

func (g *Gate) assessHere(ctx context.Context, p platform) (policy.Assessment, error) {
	// An image with no packages needs no advisories to be found unassessed.
	db := osv.NewDatabase()
	if ecosystems := p.inventory.Ecosystems(); len(ecosystems) > 0 {
		var err error
		db, err = g.Advisories.For(ctx, ecosystems)
		if err != nil {
			return policy.Assessment{}, err
		}
	}
	a := p.inventory.Assess(scan.Target{Platform: p.Platform.String(), Config: p.Config.Config, Now: g.Now()}, db)
	return a, db.Err()
}

func (g *Gate) askProgram(ctx context.Context, c candidate, p platform) (policy.Assessment, error) {
	copier := c.session.Copier
	if err := copier.Fetch(ctx, c.image, p.Manifest.Blobs()...); err != nil {
		return policy.Assessment{}, err
	}
	// The time-out is for one scan, not for the queue.
	defer g.programs.Take()()
	layout, err := copier.Local.Excerpt(p.Descriptor)
	if err != nil {
		return policy.Assessment{}, err
	}
	defer func() { _ = os.RemoveAll(layout) }() // it holds two small files and a link
	a, err := g.withinTimeout(ctx, g.program, external.Image{Platform: p.Platform.String(), Manifest: p.Descriptor.Digest, Layout: layout})
	return external.CrossCheck(a, p.inventory, p.Config.Config), err
}

func (g *Gate) withinTimeout(ctx context.Context, s scanner, subject external.Image) (policy.Assessment, error) {
	timeout := time.Duration(g.config.Settings.ScanTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a, err := s.Assess(limited, subject)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		err = fmt.Errorf("%s gave no answer within gate.scan_timeout (%s)", g.config.Settings.Scanner, timeout)
	}
	return a, err
}
