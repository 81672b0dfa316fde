package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// attachedKey starts the memo's key for an image's attachments.
const attachedKey = "attached "

// attachedTo lists what is attached to one manifest.
type attachedTo func(subject digest.Digest) ([]oci.Attachment, error)

func among(known []oci.Attachment) attachedTo {
	return func(subject digest.Digest) ([]oci.Attachment, error) {
		return slices.DeleteFunc(slices.Clone(known), func(a oci.Attachment) bool { return a.Subject != subject }), nil
	}
}

// withProvenance puts a composed image's in the place of any that other inputs gave the same digest before.
func (j *job) withProvenance(list attachedTo) attachedTo {
	return func(subject digest.Digest) ([]oci.Attachment, error) {
		found, err := list(subject)
		if own := j.made.attached; own != nil && own.Subject == subject {
			found = append(slices.DeleteFunc(slices.Clone(found), layers.IsProvenance), *own)
		}
		return found, err
	}
}

// attach adds signatures and other referrers to the graph, and checks those that are
// required. It goes by what is known, and asks upstream again only for a missing signature.
func (g *Gate) attach(ctx context.Context, j *job) error {
	if j.loose && len(g.signersOf(j)) == 0 {
		return nil
	}
	known, askedUpstream := g.knownAttachments(ctx, j)
	if err := g.gather(ctx, j, known); err != nil {
		return err
	}
	if err := g.checkSignatures(ctx, j); err != nil {
		return err
	}
	if (j.unsigned != "" || g.Recheck) && !askedUpstream {
		if err := g.gatherAgain(ctx, j); err != nil {
			return err
		}
	}
	return g.rememberAttachments(j)
}

func (j *job) attachedKey() string { return attachedKey + j.name + " " + j.entry.Digest.String() }

func (g *Gate) rememberAttachments(j *job) error {
	remembered, err := json.Marshal(append([]oci.Attachment{}, j.graph.Attachments...))
	if err != nil || j.loose || g.forgetful {
		return err
	}
	return g.memo.Set(j.attachedKey(), string(remembered))
}

// rememberedAttachments returns nil if none are remembered, as opposed to there being none.
func (g *Gate) rememberedAttachments(key string) (remembered []oci.Attachment) {
	if json.Unmarshal([]byte(g.memo.Get(key)), &remembered) != nil {
		return nil
	}
	return remembered
}

func (g *Gate) knownAttachments(ctx context.Context, j *job) (known attachedTo, isUpstream bool) {
	remembered := g.rememberedAttachments(j.attachedKey())
	if isUpstream = j.entry.Area == ""; remembered != nil || isUpstream && j.from == nil {
		return among(remembered), false
	}
	return func(subject digest.Digest) ([]oci.Attachment, error) {
		return fromNearest(ctx, g, j, func(r upstream.Repository) ([]oci.Attachment, error) { return r.Attachments(ctx, subject) })
	}, isUpstream
}

// gatherAgain asks upstream, or for a composed image the store, where it may have been
// signed since. What was known stands, since the store may outlive upstream.
func (g *Gate) gatherAgain(ctx context.Context, j *job) error {
	var source upstream.Repository
	var err error
	switch {
	case j.from != nil:
		source, err = g.upstreams.Open(ctx, *j.from)
	case j.entry.Area != "":
		source, err = g.store.Open(ctx, j.entry.Place)
	default:
		return nil
	}
	if err == nil {
		known := j.graph.Attachments
		err = g.gather(ctx, j, func(subject digest.Digest) ([]oci.Attachment, error) {
			found, err := source.Attachments(ctx, subject)
			for _, a := range known {
				// Cosign rewrites the manifest under its tag for each new signature.
				if a.Subject == subject && (a.Tag == "" || !slices.ContainsFunc(found, func(b oci.Attachment) bool { return a.Tag == b.Tag })) {
					found = append(found, a)
				}
			}
			return found, err
		})
	}
	if err != nil {
		j.warnings = append(j.warnings, fmt.Sprintf("new signatures couldn't be looked for: %v", err))
		return nil
	}
	return g.checkSignatures(ctx, j)
}

// gather follows attachments to their own, as from an SBOM to its signature. It changes
// the graph only if it gets to the end.
func (g *Gate) gather(ctx context.Context, j *job, list attachedTo) error {
	var attachments []oci.Attachment
	var attached []oci.Node
	seen := map[digest.Digest]bool{}
	for subjects := j.graph.Image; len(subjects) > 0; {
		found, err := g.attachedToAny(ctx, j, subjects, j.withProvenance(list))
		if err != nil {
			return err
		}
		subjects = nil
		for _, f := range found {
			if slices.ContainsFunc(attachments, f.Is) {
				continue
			}
			attachments = append(attachments, f.Attachment)
			for _, node := range f.nodes {
				if !seen[node.Descriptor.Digest] {
					seen[node.Descriptor.Digest], subjects = true, append(subjects, node)
				}
			}
		}
		if attached = append(attached, subjects...); len(attached) > oci.MaxAttachments {
			return errors.New("it has more than the limit of 1,000 signatures and other referrers")
		}
	}
	j.graph.Attachments, j.graph.Attached = attachments, attached
	return nil
}

type fetchedAttachment struct {
	oci.Attachment
	nodes    []oci.Node
	runnable bool
	err      error
}

func (g *Gate) fetchAttachment(ctx context.Context, j *job, a oci.Attachment) fetchedAttachment {
	f := fetchedAttachment{Attachment: a}
	if f.nodes, f.err = g.nodes(ctx, j, a.Manifest.Digest); f.err == nil {
		f.err = checkSizes(oci.Graph{Attached: f.nodes})
	}
	for i := 0; i < len(f.nodes) && f.err == nil && !f.runnable; i++ {
		f.runnable, f.err = g.couldRun(ctx, j, f.nodes[i].Manifest)
	}
	return f
}

func (g *Gate) attachedToAny(ctx context.Context, j *job, subjects []oci.Node, list attachedTo) ([]fetchedAttachment, error) {
	var kept []fetchedAttachment
	for _, f := range slices.Concat(parallel.Map(subjects, parallelBlobs, func(subject oci.Node) []fetchedAttachment {
		listed, err := list(subject.Descriptor.Digest)
		if err != nil {
			return []fetchedAttachment{{err: err}}
		}
		return parallel.Map(listed, parallelBlobs, func(a oci.Attachment) fetchedAttachment { return g.fetchAttachment(ctx, j, a) })
	})...) {
		switch reason := f.unfit(); {
		case reason != "":
			j.warnings = append(j.warnings, fmt.Sprintf("%s, which is attached to it, was left behind: %s", f.Manifest.Digest, reason))
		case f.err != nil:
			return nil, fmt.Errorf("its signatures and other referrers: %w", f.err)
		default:
			root := f.nodes[len(f.nodes)-1]
			if f.Manifest = root.Descriptor; f.Tag == "" {
				f.Manifest = root.Manifest.AsReferrer(root.Descriptor)
			}
			kept = append(kept, f)
		}
	}
	return kept, nil
}

// unfit says why an attachment that was listed doesn't travel, or is "".
func (f fetchedAttachment) unfit() string {
	switch {
	case f.Subject != "" && errors.Is(f.err, oci.ErrNotFound):
		return "it is listed, but has been deleted"
	case f.err != nil:
		return ""
	case f.runnable:
		return "it is a runnable image, which would reach the mirror unscanned"
	}
	if subject := f.nodes[len(f.nodes)-1].Manifest.Subject; f.Tag == "" && (subject == nil || subject.Digest != f.Subject) {
		return "it is listed as a referrer, but is about something else"
	}
	return ""
}
