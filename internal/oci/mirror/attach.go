package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build/layers"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// attachedTo lists what is attached to one manifest.
type attachedTo func(subject digest.Digest) ([]oci.Attachment, error)

func about(subject digest.Digest, known []oci.Attachment) []oci.Attachment {
	return slices.DeleteFunc(slices.Clone(known), func(a oci.Attachment) bool { return a.Subject != subject })
}

// attach adds signatures and other referrers to the graph, and checks those that are
// required. It goes by what is known, and asks upstream again only for a missing signature.
func (c *Copier) attach(ctx context.Context, image Image) (Image, error) {
	if image.Unlisted && !c.RequiresSignature(image.Pinned) {
		return image, nil
	}
	known, askedUpstream := c.knownAttachments(ctx, image)
	image, err := c.gather(ctx, image, known)
	if err != nil {
		return image, err
	}
	image.Unsigned, err = c.checkSignatures(ctx, image)
	if err == nil && (image.Unsigned != "" || c.Recheck) && !askedUpstream {
		image, err = c.gatherAgain(ctx, image)
	}
	if err != nil {
		return image, err
	}
	return image, c.remember(image)
}

// knownAttachments goes by the memo where it can, then by the store, and then by upstream.
func (c *Copier) knownAttachments(ctx context.Context, image Image) (_ attachedTo, isUpstream bool) {
	record, remembered := recall(c.Memo, attachedKey(image.Pinned))
	if remembered && c.Target == store.Store(c.Local) {
		// What the record lacks is of a platform that is new here, so the store lacks it too.
		image.Area = ""
	}
	canAsk := image.Area != "" || image.Source != nil
	return func(subject digest.Digest) ([]oci.Attachment, error) {
		if remembered && record.covers(subject) || !canAsk {
			return about(subject, record.Attachments), nil
		}
		return fromNearest(ctx, c, image, func(r upstream.Repository) ([]oci.Attachment, error) { return r.Attachments(ctx, subject) })
	}, !remembered && canAsk && image.Area == ""
}

// gatherAgain asks upstream, or for a composed image the store, where it may have been
// signed since. What was known stands, since the store may outlive upstream.
func (c *Copier) gatherAgain(ctx context.Context, image Image) (Image, error) {
	var source upstream.Repository
	var err error
	switch {
	case image.Source != nil:
		source, err = c.Upstreams.Open(ctx, *image.Source)
	case image.Area != "":
		source, err = c.Target.Open(ctx, image.Entry().Place)
	default:
		return image, nil
	}
	if err == nil {
		known := image.Graph.Attachments
		image, err = c.gather(ctx, image, func(subject digest.Digest) ([]oci.Attachment, error) {
			found, err := source.Attachments(ctx, subject)
			return withEarlier(found, about(subject, known)), err
		})
	}
	if err != nil {
		return image.withWarning("new signatures couldn't be looked for: %v", err), nil
	}
	image.Unsigned, err = c.checkSignatures(ctx, image)
	return image, err
}

// withEarlier leaves out an earlier attachment whose tag has moved: cosign rewrites that manifest for each new signature.
func withEarlier(found, earlier []oci.Attachment) []oci.Attachment {
	for _, a := range earlier {
		if a.Tag == "" || !slices.ContainsFunc(found, func(b oci.Attachment) bool { return a.Tag == b.Tag }) {
			found = append(found, a)
		}
	}
	return found
}

func (i Image) withWarning(format string, args ...any) Image {
	i.Warnings = append(slices.Clip(i.Warnings), fmt.Sprintf(format, args...))
	return i
}

// gather follows attachments to their own, as from an SBOM to its signature. It changes
// the graph only if it gets to the end.
func (c *Copier) gather(ctx context.Context, image Image, list attachedTo) (Image, error) {
	graph := oci.Graph{Image: image.Graph.Image}
	subjects := graph.Image
	for len(subjects) > 0 {
		before := len(graph.Attached)
		for _, f := range c.fetchAttachments(ctx, image, subjects, image.withProvenance(list)) {
			switch reason := f.reasonToLeave(); {
			case reason != "":
				image = image.withWarning("%s, which is attached to it, was left behind: %s", f.Manifest.Digest, reason)
			case f.err != nil:
				return image, fmt.Errorf("its signatures and other referrers: %w", f.err)
			default:
				graph = f.addTo(graph)
			}
			if len(graph.Attached) > oci.MaxAttachments {
				return image, errors.New("it has more than the limit of 1,000 signatures and other referrers")
			}
		}
		subjects = graph.Attached[before:]
	}
	image.Graph = graph
	return image, nil
}

// withProvenance puts a composed image's in the place of any that other inputs gave the same digest before.
func (p Pinned) withProvenance(list attachedTo) attachedTo {
	return func(subject digest.Digest) ([]oci.Attachment, error) {
		found, err := list(subject)
		if p.Provenance != nil && p.Provenance.Subject == subject {
			found = append(slices.DeleteFunc(slices.Clone(found), layers.IsProvenance), *p.Provenance)
		}
		return found, err
	}
}

type fetchedAttachment struct {
	oci.Attachment
	nodes    []oci.Node
	runnable bool
	err      error
}

func (c *Copier) fetchAttachments(ctx context.Context, image Image, subjects []oci.Node, list attachedTo) []fetchedAttachment {
	return slices.Concat(parallel.Map(subjects, parallelBlobs, func(subject oci.Node) []fetchedAttachment {
		listed, err := list(subject.Descriptor.Digest)
		if err != nil {
			return []fetchedAttachment{{err: err}}
		}
		return parallel.Map(listed, parallelBlobs, func(a oci.Attachment) fetchedAttachment { return c.fetchAttachment(ctx, image, a) })
	})...)
}

func (c *Copier) fetchAttachment(ctx context.Context, image Image, a oci.Attachment) fetchedAttachment {
	f := fetchedAttachment{Attachment: a}
	f.nodes, f.err = c.nodes(ctx, image, a.Manifest.Digest, oci.AllChildren)
	if f.err == nil {
		f.err = checkSizes(oci.Graph{Attached: f.nodes})
	}
	for _, node := range f.nodes {
		if f.err != nil || f.runnable {
			break
		}
		f.runnable, f.err = c.couldRun(ctx, image, node.Manifest)
	}
	return f
}

func (f fetchedAttachment) root() oci.Node { return f.nodes[len(f.nodes)-1] }

// reasonToLeave says why an attachment that was listed isn't copied, or is "".
func (f fetchedAttachment) reasonToLeave() string {
	switch {
	case f.Subject != "" && errors.Is(f.err, oci.ErrNotFound):
		return "it is listed, but has been deleted"
	case f.err != nil:
		return ""
	case f.runnable:
		return "it is a runnable image, which would reach the mirror unscanned"
	}
	if subject := f.root().Manifest.Subject; f.Tag == "" && (subject == nil || subject.Digest != f.Subject) {
		return "it is listed as a referrer, but is about something else"
	}
	return ""
}

// addTo describes the attachment by its own manifest, not by what the list said of it.
func (f fetchedAttachment) addTo(graph oci.Graph) oci.Graph {
	root := f.root()
	f.Manifest = root.Descriptor
	if f.Tag == "" {
		f.Manifest = root.Manifest.AsReferrer(root.Descriptor)
	}
	if slices.ContainsFunc(graph.Attachments, f.Is) {
		return graph
	}
	graph.Attachments = append(graph.Attachments, f.Attachment)
	for _, node := range f.nodes {
		if !hasNode(graph.Attached, node.Descriptor.Digest) {
			graph.Attached = append(graph.Attached, node)
		}
	}
	return graph
}
