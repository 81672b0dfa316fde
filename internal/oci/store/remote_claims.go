package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/registry"
)

const (
	claimPrefix = "claim-"
	claimType   = "application/vnd.outfit.claim.v1+json"
	// claimedHex leaves room in a tag for a project's name.
	claimedHex = 32
)

// claim says that a project uses an image. It is a manifest of its own among the image's candidates,
// because most registries can't delete a tag without the manifest that it names.
type claim struct {
	claimed
	// label is that of a Claimant.
	label string
}

// claimed is an image's name, and the start of its digest.
type claimed struct{ name, hex string }

func claimedAs(name string, id digest.Digest) claimed {
	hex := strings.TrimPrefix(oci.KeepTag(id), oci.KeepPrefix)
	return claimed{name, hex[:min(len(hex), claimedHex)]}
}

func (c claim) place() Place { return Place{Candidates, c.name} }

func (c claim) tag() string { return claimPrefix + c.hex + "-" + c.label }

func parseClaim(name, tag string) (c claim, isClaim bool) {
	rest, hasPrefix := strings.CutPrefix(tag, claimPrefix)
	c.name = name
	c.hex, c.label, isClaim = strings.Cut(rest, "-")
	return c, hasPrefix && isClaim
}

// manifest differs from that of any other claim. It must name a blob, and borrows the image's configuration.
func (c claim) manifest(config v1.Descriptor) (oci.Node, []byte, error) {
	content, err := json.Marshal(v1.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   v1.MediaTypeImageManifest,
		Config:      v1.Descriptor{MediaType: claimType, Digest: config.Digest, Size: config.Size},
		Layers:      []v1.Descriptor{{MediaType: claimType, Digest: config.Digest, Size: config.Size}},
		Annotations: map[string]string{"dev.outfit.claim": c.tag()},
	})
	descriptor := v1.Descriptor{MediaType: v1.MediaTypeImageManifest, Digest: digest.FromBytes(content), Size: int64(len(content))}
	return oci.Node{Descriptor: descriptor}, content, err
}

func (r *Remote) claimKey(c claim) string {
	return fmt.Sprintf("claimed %s %s %s", r.location, c.name, c.tag())
}

// claim makes sure that the project claims an image. Unless thorough, it goes by the memo.
func (r *Remote) claim(ctx context.Context, entry Entry, graph oci.Graph, thorough bool) error {
	blobs := graph.Blobs()
	c := claim{claimedAs(entry.Name, entry.Digest), r.Claimant.label()}
	key := r.claimKey(c)
	defer r.claiming.Take(key)()
	if r.Claimant.name == "" || len(blobs) == 0 || !thorough && r.memo.Get(key) != "" {
		return nil
	}
	switch err := r.putClaim(ctx, c, blobs[0]); {
	case errors.Is(err, registry.ErrRefused), errors.Is(err, registry.ErrIncomplete):
		r.refusedClaim.Do(func() {
			r.Warn(fmt.Sprintf("%s refuses this project's claims, so if another project uses the same images there, its prune may remove them: %v",
				r.location, err))
		})
		return nil
	case err != nil:
		return fmt.Errorf("claiming it for project %s: %w", r.Claimant.name, err)
	default:
		return r.memo.Set(key, "yes")
	}
}

// putClaim asks first, since the login may be one that can only pull, and tags may be immutable.
func (r *Remote) putClaim(ctx context.Context, c claim, config v1.Descriptor) error {
	repository, err := r.Repository(ctx, c.place())
	if err != nil {
		return err
	}
	if _, err := repository.Resolve(ctx, c.tag()); !errors.Is(err, oci.ErrNotFound) {
		return err
	}
	node, content, err := c.manifest(config)
	if err != nil {
		return err
	}
	return repository.PutManifest(ctx, node, content, c.tag())
}

// Claims is which projects use the images of some repositories, at one moment.
type Claims struct {
	// remote is nil for the embedded store, which no other project uses.
	remote *Remote
	own    map[claimed][]claim
	others map[claimed][]string
	kept   map[claimed]bool
}

func newClaims(remote *Remote) *Claims {
	return &Claims{remote: remote, own: map[claimed][]claim{}, others: map[claimed][]string{}, kept: map[claimed]bool{}}
}

// Claims returns none, and leaves every image to the project.
func (*Embedded) Claims(context.Context, []string) (*Claims, error) { return newClaims(nil), nil }

// Claims reads those on the images that Entries returns for the same names.
func (r *Remote) Claims(ctx context.Context, names []string) (*Claims, error) {
	names = r.withUsedNames(names)
	tags, errs := parallel.Try(names, parallelRequests, func(name string) ([]string, error) {
		repository, err := r.Repository(ctx, Place{Candidates, name})
		if err != nil {
			return nil, err
		}
		return repository.Tags(ctx)
	})
	claims := newClaims(r)
	for i, name := range names {
		if errs[i] != nil {
			return nil, fmt.Errorf("listing %s/%s: %w", r.location, Place{Candidates, name}, errs[i])
		}
		for _, tag := range tags[i] {
			if c, isClaim := parseClaim(name, tag); isClaim {
				claims.add(c)
			}
		}
	}
	return claims, nil
}

func (c *Claims) add(found claim) {
	self := c.remote.Claimant
	// A project that has nodes may have mirrored images before it had any.
	madeHereWithoutNodes := found.label == self.name && c.remote.memo.Get(c.remote.claimKey(found)) != ""
	if madeHereWithoutNodes || self.owns(found.label) {
		c.own[found.claimed] = append(c.own[found.claimed], found)
	} else {
		c.others[found.claimed] = append(c.others[found.claimed], self.describe(found.label))
	}
}

// Others returns the other projects that claim an image.
func (c *Claims) Others(entry Entry) []string {
	others := append([]string{}, c.others[claimedAs(entry.Name, entry.Digest)]...)
	slices.Sort(others)
	return slices.Compact(others)
}

// IsOnlyOurs reports whether the project may remove an image. For one that nobody claims, the memo must show that this cache used it.
func (c *Claims) IsOnlyOurs(entry Entry) bool {
	image := claimedAs(entry.Name, entry.Digest)
	if len(c.others[image]) > 0 {
		return false
	}
	if c.remote == nil || len(c.own[image]) > 0 {
		return true
	}
	r := c.remote
	keys := []string{r.listedKey(entry.In(Candidates)), r.listedKey(entry.In(Mirror)), r.orphanKey(entry.Place) + entry.Digest.String() + orphanSuffix}
	return slices.ContainsFunc(keys, func(key string) bool { return r.memo.Get(key) != "" })
}

// Keep exempts images from WithdrawRest.
func (c *Claims) Keep(name string, images ...digest.Digest) {
	for _, id := range images {
		c.kept[claimedAs(name, id)] = true
	}
}

// WithdrawRest deletes the project's claims on the images that aren't kept, unless the registry deletes nothing.
func (c *Claims) WithdrawRest(ctx context.Context) error {
	var unneeded []claim
	for image, own := range c.own {
		if !c.kept[image] {
			unneeded = append(unneeded, own...)
		}
	}
	return parallel.Each(unneeded, parallelRequests, func(own claim) error {
		err := c.remote.withdraw(ctx, own)
		if err != nil && !errors.Is(err, registry.ErrRetained) && !errors.Is(err, oci.ErrNotFound) {
			return fmt.Errorf("removing %s/%s:%s: %w", c.remote.location, own.place(), own.tag(), err)
		}
		return nil
	})
}

func (r *Remote) withdraw(ctx context.Context, c claim) error {
	if err := r.memo.Set(r.claimKey(c), ""); err != nil {
		return err
	}
	repository, err := r.Repository(ctx, c.place())
	if err != nil {
		return err
	}
	id, err := repository.Resolve(ctx, c.tag())
	if err != nil {
		return err
	}
	return repository.Delete(ctx, id)
}
