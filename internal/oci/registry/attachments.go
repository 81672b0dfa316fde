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

// glanceTags is the most tags that are listed to spare requests for absent ones.
const glanceTags = 1000

// Attachments returns what is attached to a manifest, as OCI referrers or under cosign's tags.
func (r *Repository) Attachments(ctx context.Context, subject digest.Digest) ([]oci.Attachment, error) {
	tags := append(oci.CosignTags(subject), "")
	found, errs := parallel.Try(tags, len(tags), func(tag string) ([]v1.Descriptor, error) { return r.attachedUnder(ctx, subject, tag) })
	var attachments []oci.Attachment
	for i, err := range errs {
		// Some registries forbid what they lack. A signature that is required is then missing.
		if errors.Is(err, errForbidden) {
			r.forbids.Do(func() {
				r.host.say(r.remote.Reference.String() + " forbids asking for signatures or referrers, which is taken to mean that it has none")
			})
			continue
		} else if err != nil {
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
	if !strings.HasSuffix(tag, ".sig") && r.mayGlance {
		seen, _ := r.glances.Get(struct{}{}, func() (glance, error) { return r.glance(ctx, subject), nil })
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

// glance is what two requests tell of a repository, and spares three for each manifest.
type glance struct {
	// tags is nil unless it is all of them.
	tags           []string
	noReferrersAPI bool
}

func (g glance) lacks(tag string) bool {
	return tag != "" && g.tags != nil && !slices.Contains(g.tags, tag)
}

// glance learns nothing from a request that fails.
func (r *Repository) glance(ctx context.Context, subject digest.Digest) (g glance) {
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
	_ = parallel.All(get(fmt.Sprint("tags/list?n=", glanceTags), func(response *http.Response) {
		var page struct{ Tags []string }
		if response.StatusCode == http.StatusOK && response.Header.Get("Link") == "" &&
			json.NewDecoder(io.LimitReader(response.Body, oci.MaxManifestBytes)).Decode(&page) == nil && len(page.Tags) < glanceTags {
			g.tags = page.Tags
		}
	}), get("referrers/"+subject.String(), func(response *http.Response) { g.noReferrersAPI = response.StatusCode == http.StatusNotFound }))
	return g
}

func (r *Repository) referrers(ctx context.Context, subject digest.Digest) (found []v1.Descriptor, err error) {
	list := func() error {
		return r.remote.Referrers(ctx, v1.Descriptor{Digest: subject}, "", func(page []v1.Descriptor) error {
			if found = append(found, page...); len(found) > oci.MaxAttachments {
				return fmt.Errorf("%s has more than the limit of 1,000 referrers", subject)
			}
			return nil
		})
	}
	// A registry without the API should answer 404, but some refuse it in other ways.
	if err = list(); isRefusal(err) && len(found) == 0 && r.remote.SetReferrersCapability(false) == nil {
		err = list()
	}
	return found, r.explain(err)
}
