package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/scan/external"
	"github.com/outfit/outfit/internal/scan/osv"
)

// How a run waits for Zot, before it leaves the verdict pending.
const (
	zotPolls    = 5
	zotInterval = time.Second
)

type scanner interface {
	Assess(ctx context.Context, platform external.Image) (policy.Assessment, error)
}

// newProgram returns nil for a scanner that isn't a program.
func newProgram(name spec.Scanner, offline bool) scanner {
	switch options := (external.Options{Offline: offline}); name {
	case spec.Trivy:
		return external.NewTrivy(options)
	case spec.Grype:
		return external.NewGrype(options)
	default:
		return nil
	}
}

// assess finds one platform's flaws with the configured scanner. Advisories that the
// project names itself always count, whichever that is.
func (g *Gate) assess(ctx context.Context, j *job, p platform) (policy.Assessment, error) {
	settings := g.project.Spec.Gate
	// Another scanner might follow a foreign layer's URLs.
	if settings.Scanner == spec.Builtin || slices.ContainsFunc(p.Manifest.Layers, oci.IsForeign) {
		return g.assessHere(ctx, p)
	}
	ask := g.askProgram
	if settings.Scanner == spec.Zot {
		ask = g.askZot
	}
	a, err := ask(ctx, j, p)
	// No other scanner sees what a composed image is charged with.
	if a.Gaps = append(a.Gaps, p.charged.Gaps...); err != nil || len(settings.Advisories) == 0 {
		if charged := p.charged.Installed; len(charged) > 0 {
			a.Gaps = append(a.Gaps, fmt.Sprintf("%s is from its donor's package %s, which %s can't see; name advisories for it in gate.advisories", charged[0].Path, charged[0].Name, settings.Scanner))
		}
		return a, err
	}
	own, err := g.assessHere(ctx, p)
	for _, ecosystem := range p.charged.Ecosystems() {
		if !slices.ContainsFunc(own.Covered, func(c policy.Covered) bool { return c.Ecosystem == ecosystem }) {
			a.Gaps = append(a.Gaps, fmt.Sprintf("it has files of %s packages, which %s can't see and gate.advisories has no record for", ecosystem, settings.Scanner))
		}
	}
	return a.With(own), err
}

func (g *Gate) assessHere(ctx context.Context, p platform) (policy.Assessment, error) {
	// An image with no packages needs no advisories to be found unassessed.
	db := osv.NewDatabase()
	if ecosystems := p.inventory.Ecosystems(); len(ecosystems) > 0 {
		var err error
		if db, err = g.Advisories.For(ctx, ecosystems); err != nil {
			return policy.Assessment{}, err
		}
	}
	a := p.inventory.Assess(scan.Target{Platform: p.Platform.String(), Config: p.Config.Config, Now: g.Now()}, db)
	return a, db.Err()
}

func (g *Gate) askProgram(ctx context.Context, j *job, p platform) (policy.Assessment, error) {
	if err := g.putAll(ctx, j, g.Embedded, j.entry.Place, p.Manifest.Blobs()); err != nil {
		return policy.Assessment{}, err
	}
	// The time-out is for one scan, not for the queue.
	defer g.programs.Take()()
	layout, err := g.Embedded.Excerpt(p.Descriptor)
	if err != nil {
		return policy.Assessment{}, err
	}
	defer func() { _ = os.RemoveAll(layout) }() // it holds two small files and a link
	a, err := g.withinTimeout(ctx, g.program, external.Image{Platform: p.Platform.String(), Manifest: p.Descriptor.Digest, Layout: layout})
	return external.CrossCheck(a, p.inventory), err
}

func (g *Gate) withinTimeout(ctx context.Context, s scanner, subject external.Image) (policy.Assessment, error) {
	timeout := time.Duration(g.project.Spec.Gate.ScanTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a, err := s.Assess(limited, subject)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		err = fmt.Errorf("%s gave no answer within gate.scan_timeout (%s)", g.project.Spec.Gate.Scanner, timeout)
	}
	return a, err
}

// askZot waits a little for an answer. Without one the image is pending, over any number
// of runs, until gate.scan_timeout has passed since it was first asked about.
func (g *Gate) askZot(ctx context.Context, j *job, p platform) (policy.Assessment, error) {
	if j.entry.Area == "" {
		return policy.Assessment{}, errors.New("it isn't in gate.registry, and Zot scans only its own images")
	}
	repository, err := g.remote.Repository(ctx, j.entry.Place)
	if err != nil {
		return policy.Assessment{}, err
	}
	zot := external.NewZot(repository, repository.Origin())
	subject := external.Image{Platform: p.Platform.String(), Manifest: p.Descriptor.Digest, Repository: repository.Path()}
	key := "pending " + p.Descriptor.Digest.String()
	since, err := time.Parse(time.RFC3339Nano, g.memo.Get(key))
	if err != nil {
		since = g.Now()
	}
	deadline := since.Add(time.Duration(g.project.Spec.Gate.ScanTimeout))
	for poll := 1; ; poll++ {
		a, err := g.withinTimeout(ctx, zot, subject)
		switch {
		case err == nil:
			return external.CrossCheckZot(a, p.inventory), g.memo.Set(key, "")
		case !errors.Is(err, external.ErrPending):
			return a, err
		}
		if err := g.memo.Set(key, since.Format(time.RFC3339Nano)); err != nil {
			return a, err
		}
		if g.Now().After(deadline) {
			return a, fmt.Errorf("gate.scan_timeout has passed since %s: %s", since.UTC().Format(time.RFC3339), err.Error())
		} else if poll == zotPolls {
			return a, fmt.Errorf("%w; ask again before %s", err, deadline.UTC().Format(time.RFC3339))
		}
		if err := interrupt.Sleep(ctx, zotInterval); err != nil {
			return a, err
		}
	}
}
