package gate

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
)

// Examination is what one area has of a digest, and unless that is Absent, its verdict.
type Examination struct {
	// Absent is also an image that a thorough look finds to lack a part.
	Absent, Untagged bool
	Result
}

// Examine judges a digest where it lies, by a policy in place of the gate's own. An error is a verdict of failed.
func (r *Resident) Examine(ctx context.Context, s stage.Subject, area store.Area, by policy.Policy, thorough bool) (e Examination) {
	if err := r.with(s, func(g *Gate, j *job) error {
		// Only a required signature makes the attachments matter.
		g.policy, j.entry.Area, j.loose = by, area, true
		if err := g.findIn(ctx, j, thorough, &e); err != nil || e.Absent {
			return err
		}
		e.Result = g.evaluate(ctx, j.then(ctx, g.takeStock))
		return nil
	}); err != nil {
		e.Judgement = policy.Failure(err)
	}
	return e
}

// RecheckAdvisories has the next verdict go by the advisories as they are now.
func (r *Resident) RecheckAdvisories() { r.shared.Advisories.Recheck() }

func (g *Gate) findIn(ctx context.Context, j *job, thorough bool, e *Examination) error {
	kept, err := g.remote.Lists(ctx, store.Entry{Place: j.entry.Place, Digest: j.entry.Digest})
	if e.Absent = err == nil && !kept; !kept {
		return err
	}
	if err = g.read(ctx, j); err == nil && thorough {
		j.whole, err = g.store.Whole(ctx, j.entry, j.graph, true)
		e.Absent = err == nil && !j.whole
	}
	if errors.Is(err, oci.ErrNotFound) {
		e.Absent = true
		return nil
	} else if err != nil || j.entry.Tag == "" {
		return err
	}
	tagged, err := g.remote.Lists(ctx, j.entry)
	e.Untagged = !tagged
	return err
}

// Remains reports whether either area still has a digest's manifest, and which of some other images includes it.
// A blob is no test: asking for one can make a registry link it back in.
func (r *Resident) Remains(ctx context.Context, s stage.Subject, others []digest.Digest) (remains bool, partOf digest.Digest, _ error) {
	err := r.with(s, func(g *Gate, j *job) error {
		for _, area := range []store.Area{store.Candidates, store.Mirror} {
			repository, err := g.store.Open(ctx, j.entry.In(area).Place)
			if err == nil {
				_, err = repository.Resolve(ctx, s.Digest.String())
			}
			if remains = remains || err == nil; err != nil && !errors.Is(err, oci.ErrNotFound) {
				return err
			}
		}
		for i := 0; i < len(others) && remains && partOf == ""; i++ {
			other := newJob(j.entry.Name, others[i])
			other.entry.Area = store.Candidates
			if err := g.read(ctx, other); err != nil && !errors.Is(err, oci.ErrNotFound) {
				return err
			} else if slices.ContainsFunc(other.graph.Image, func(n oci.Node) bool { return n.Descriptor.Digest == s.Digest }) {
				partOf = others[i]
			}
		}
		return nil
	})
	return remains, partOf, err
}
