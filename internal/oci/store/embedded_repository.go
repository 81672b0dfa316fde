package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/upstream"
)

// embeddedRepository reads one place of the embedded store, whose places all share their blobs.
type embeddedRepository struct {
	store *Embedded
	place Place
}

// Open implements Store.
func (s *Embedded) Open(_ context.Context, place Place) (upstream.Repository, error) {
	return embeddedRepository{s, place}, nil
}

func (s embeddedRepository) Resolve(_ context.Context, tag string) (digest.Digest, error) {
	tags, err := s.store.Tags(s.place)
	if _, listed := tags[tag]; err == nil && !listed {
		err = fmt.Errorf("%s:%s: %w", s.place, tag, oci.ErrNotFound)
	}
	return tags[tag].Digest, err
}

func (s embeddedRepository) Manifest(_ context.Context, id digest.Digest) (io.ReadCloser, error) {
	content, err := s.store.Blobs.Open(id)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s in the store: %w", id, oci.ErrNotFound)
	}
	return content, err
}

func (s embeddedRepository) Blob(ctx context.Context, b v1.Descriptor) (io.ReadCloser, error) {
	return s.Manifest(ctx, b.Digest)
}

func (s embeddedRepository) Attachments(_ context.Context, subject digest.Digest) ([]oci.Attachment, error) {
	tags, err := s.store.Tags(s.place)
	if err != nil {
		return nil, err
	}
	var attachments []oci.Attachment
	for _, tag := range oci.CosignTags(subject) {
		if manifest, listed := tags[tag]; listed {
			attachments = append(attachments, oci.Attachment{Subject: subject, Tag: tag, Manifest: manifest})
		}
	}
	list, listed := tags[oci.ReferrersTag(subject)]
	if !listed {
		return attachments, nil
	}
	data, err := s.store.Blobs.Read(list.Digest, oci.MaxManifestBytes)
	if err != nil {
		return nil, fmt.Errorf("the referrers of %s in the store: %w", subject, errors.Join(err, oci.ErrNotFound))
	}
	referrers, err := oci.ParseManifest(data)
	for _, manifest := range referrers.Manifests {
		attachments = append(attachments, oci.Attachment{Subject: subject, Manifest: manifest})
	}
	return attachments, err
}
