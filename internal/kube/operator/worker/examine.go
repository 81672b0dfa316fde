package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/mirror"
	"github.com/outfit/outfit/internal/oci/store"
)

// errAbsent means that an area lacks an image, or a part of it.
var errAbsent = errors.New("it isn't there")

// Examination is what one area has of a digest, and unless that is Absent, its verdict.
type Examination struct {
	// Absent means missing or, after a thorough check, incomplete.
	Absent, Untagged bool
	gate.Result
}

// Examine judges a digest where it lies, by a policy in place of the gate's own. An error is a verdict of failed.
func (r *Runner) Examine(ctx context.Context, s stage.Subject, area store.Area, by policy.Policy, thorough bool) (e Examination) {
	image := mirror.Image{Pinned: r.pinned(s), Area: area}
	image.Unlisted = true // only a required signature makes the attachments matter
	err := r.inSession(s, nil, func(session *gate.Session) error {
		found, err := find(ctx, session, image, thorough)
		if err != nil {
			return err
		}
		if image.Tag != "" {
			tagged, err := session.Remote.Lists(ctx, image.Entry())
			if err != nil {
				return err
			}
			e.Untagged = !tagged
		}
		e.Result = r.gate.Examine(ctx, session, found, by)
		return nil
	})
	if errors.Is(err, errAbsent) {
		e.Absent = true
	} else if err != nil {
		e.Judgement = policy.Failure(err)
	}
	return e
}

// find reads an image in its area.
func find(ctx context.Context, session *gate.Session, image mirror.Image, thorough bool) (mirror.Image, error) {
	present, err := session.Remote.Lists(ctx, store.Entry{Place: image.Entry().Place, Digest: image.Digest})
	if err == nil && present {
		image, err = session.Copier.Read(ctx, image)
	}
	if err == nil && present && thorough {
		present, err = session.Remote.Whole(ctx, image.Entry(), image.Graph, true)
	}
	if err == nil && !present || errors.Is(err, oci.ErrNotFound) {
		return image, errAbsent
	}
	return image, err
}

// Remains reports whether either area still has a digest's manifest, and which of some other images includes it.
func (r *Runner) Remains(ctx context.Context, s stage.Subject, others []digest.Digest) (remains bool, partOf digest.Digest, _ error) {
	pinned := r.pinned(s)
	err := r.inSession(s, nil, func(session *gate.Session) (err error) {
		remains, err = hasManifest(ctx, session.Remote, pinned)
		if err == nil && remains {
			partOf, err = includedIn(ctx, session.Copier, pinned, others)
		}
		return err
	})
	return remains, partOf, err
}

// hasManifest asks for no blob, since that can make a registry link it back in.
func hasManifest(ctx context.Context, remote *store.Remote, pinned mirror.Pinned) (found bool, _ error) {
	for _, area := range []store.Area{store.Candidates, store.Mirror} {
		repository, err := remote.Open(ctx, pinned.In(area).Place)
		if err == nil {
			_, err = repository.Resolve(ctx, pinned.Digest.String())
		}
		if err == nil {
			found = true
		} else if !errors.Is(err, oci.ErrNotFound) {
			return found, err
		}
	}
	return found, nil
}

func includedIn(ctx context.Context, copier *mirror.Copier, pinned mirror.Pinned, others []digest.Digest) (digest.Digest, error) {
	for _, id := range others {
		other := mirror.Image{Pinned: pinned, Area: store.Candidates}
		other.Digest = id
		other, err := copier.Read(ctx, other)
		if err != nil && !errors.Is(err, oci.ErrNotFound) {
			return "", err
		}
		if slices.ContainsFunc(other.Graph.Image, func(n oci.Node) bool { return n.Descriptor.Digest == pinned.Digest }) {
			return id, nil
		}
	}
	return "", nil
}
