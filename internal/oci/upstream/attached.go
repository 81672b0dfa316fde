package upstream

import (
	"context"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci"
)

func (l *local) Attachments(_ context.Context, subject digest.Digest) ([]oci.Attachment, error) {
	l.findAttached.Do(l.listAttached)
	return l.attached[subject], nil
}

// isAttached reports whether a manifest is only about another, or lists such manifests.
func (l *local) isAttached(id digest.Digest) bool {
	l.findAttached.Do(l.listAttached)
	for subject, attachments := range l.attached {
		if slices.ContainsFunc(attachments, func(a oci.Attachment) bool { return a.Manifest.Digest == id }) ||
			slices.ContainsFunc(l.images, func(i named) bool { return i.digest == id && i.tagged(oci.ReferrersTag(subject)) }) {
			return true
		}
	}
	return false
}

func (n named) tagged(tag string) bool {
	return slices.ContainsFunc(n.names, func(name string) bool { return name == tag || strings.HasSuffix(name, ":"+tag) })
}

func (l *local) listAttached() {
	l.attached = map[digest.Digest][]oci.Attachment{}
	add := func(a oci.Attachment) {
		if !slices.ContainsFunc(l.attached[a.Subject], a.Is) {
			l.attached[a.Subject] = append(l.attached[a.Subject], a)
		}
	}
	for _, entry := range l.images {
		// An entry that can't be read fails when it is itself asked for, and no other image with it.
		nodes, err := oci.Nodes(l.read, entry.digest)
		if err != nil {
			continue
		}
		for _, node := range nodes {
			if node.Manifest.Subject != nil {
				add(oci.Attachment{Subject: node.Manifest.Subject.Digest, Manifest: node.Descriptor})
			}
		}
		for _, name := range entry.names {
			tag := name[strings.LastIndex(name, ":")+1:]
			stem, _, _ := strings.Cut(tag, ".")
			if subject, err := digest.Parse(strings.Replace(stem, "-", ":", 1)); err == nil && slices.Contains(oci.CosignTags(subject), tag) {
				add(oci.Attachment{Subject: subject, Tag: tag, Manifest: nodes[len(nodes)-1].Descriptor})
			}
		}
	}
}
