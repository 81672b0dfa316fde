package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
)

// maxListedTags is the most tags that are listed to spare requests for absent ones.
const maxListedTags = 1000

// Attachments returns what is attached to a manifest, as OCI referrers or under cosign's tags.
func (r *Repository) Attachments(ctx context.Context, subject digest.Digest) ([]oci.Attachment, error) {
	tags := append(oci.CosignTags(subject), "")
	found, errs := parallel.Try(tags, len(tags), func(tag string) ([]v1.Descriptor, error) { return r.attachedUnder(ctx, subject, tag) })
	var attachments []oci.Attachment
	for i, err := range errs {
		// Some registries forbid what they lack. A signature that is required is then missing.
		if errors.Is(err, errForbidden) {
			r.warnForbidden.Do(func() {
				r.host.say(r.remote.Reference.String() + " forbids asking for signatures or referrers, which is taken to mean that it has none")
			})
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, manifest := range found[i] {
			attachments = append(attachments, oci.Attachment{Subject: subject, Tag: tags[i], Manifest: manifest})
		}
	}
	return attachments, nil
}

// attachedUnder takes no tag to mean the referrers. It always asks for a signature, because a
// pull-through cache may list only the tags that it has cached.
func (r *Repository) attachedUnder(ctx context.Context, subject digest.Digest, tag string) ([]v1.Descriptor, error) {
	if !strings.HasSuffix(tag, ".sig") && r.trustsTagList {
		seen, _ := r.overviews.Get(struct{}{}, func() (overview, error) { return r.overview(ctx, subject), nil })
		if seen.lacks(tag) || tag == "" && seen.noReferrersAPI && seen.lacks(oci.ReferrersTag(subject)) {
			return nil, nil
		}
	}
	if tag == "" {
		return r.referrers(ctx, subject)
	}
	manifest, err := r.describe(ctx, tag)
	if errors.Is(err, oci.ErrNotFound) {
		return nil, nil
	}
	return []v1.Descriptor{manifest}, err
}

// overview is a repository's tags, and whether it has the referrers API. It costs two requests, and spares three for each manifest.
type overview struct {
	// tags is nil unless it is all of them.
	tags           []string
	noReferrersAPI bool
}

func (o overview) lacks(tag string) bool {
	return tag != "" && o.tags != nil && !slices.Contains(o.tags, tag)
}

// overview learns nothing from a request that fails.
func (r *Repository) overview(ctx context.Context, subject digest.Digest) (o overview) {
	get := func(path string, read func(*http.Response)) func() error {
		return func() error {
			response, err := r.get(ctx, path, nil)
			if err != nil {
				return err
			}
			read(response)
			return response.Body.Close()
		}
	}
	_ = parallel.All(get(fmt.Sprint("tags/list?n=", maxListedTags), func(response *http.Response) {
		var page struct{ Tags []string }
		if response.StatusCode == http.StatusOK && response.Header.Get("Link") == "" &&
			json.NewDecoder(io.LimitReader(response.Body, oci.MaxManifestBytes)).Decode(&page) == nil && len(page.Tags) < maxListedTags {
			o.tags = page.Tags
		}
	}), get("referrers/"+subject.String(), func(response *http.Response) { o.noReferrersAPI = response.StatusCode == http.StatusNotFound }))
	return o
}

func (r *Repository) referrers(ctx context.Context, subject digest.Digest) (found []v1.Descriptor, err error) {
	list := func() error {
		return r.remote.Referrers(ctx, v1.Descriptor{Digest: subject}, "", func(page []v1.Descriptor) error {
			found = append(found, page...)
			if len(found) > oci.MaxAttachments {
				return fmt.Errorf("%s has more than the limit of 1,000 referrers", subject)
			}
			return nil
		})
	}
	// A registry without the API should answer 404, but some refuse it in other ways.
	err = list()
	if isRefusal(err) && len(found) == 0 && r.remote.SetReferrersCapability(false) == nil {
		err = list()
	}
	return found, r.explain(err)
}
