package pin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// Components returns official components' hashes by URL: those that are known, and the rest from the .sha256 beside each.
func (p Pinner) Components(
	ctx context.Context, components []upgrade.Component, known map[string]digest.Digest,
) (map[string]digest.Digest, error) {
	hashes, errs := parallel.Try(components, parallelImages, func(c upgrade.Component) (digest.Digest, error) {
		if hash := known[c.URL]; hash != "" {
			return hash, nil
		}
		return p.publishedHash(ctx, spec.DownloadURL(c.URL+".sha256"))
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	pinned := map[string]digest.Digest{}
	for n, c := range components {
		pinned[c.URL] = hashes[n]
	}
	return pinned, nil
}

func (p Pinner) publishedHash(ctx context.Context, url spec.DownloadURL) (digest.Digest, error) {
	if url.IsUnprotected() {
		return "", errors.New("a hash is only taken over https")
	}
	content, err := p.Downloader.StartOf(ctx, url, 1024)
	if err != nil {
		return "", err
	}
	// The hash may be followed by the file's name.
	if words := strings.Fields(string(content)); len(words) > 0 {
		hash := digest.NewDigestFromEncoded(digest.SHA256, strings.ToLower(words[0]))
		if hash.Validate() == nil {
			return hash, nil
		}
	}
	return "", fmt.Errorf("%s holds no SHA-256 hash", url.Public())
}

// pinCluster leaves the lock's components as they were if the new ones can't be had.
func (p *pass) pinCluster(ctx context.Context, update lockfile.Update) {
	official := p.Project.Spec.Cluster.Official()
	known := p.current.Components
	if update.All {
		known = nil
	} else if p.Locked {
		p.pins.Lock.Components = map[string]digest.Digest{}
		for _, c := range official {
			p.pins.Lock.Components[c.URL] = known[c.URL]
		}
		return
	}
	pinned, err := p.Components(ctx, official, known)
	if err != nil {
		pinned = p.current.Components
		p.pins.componentsErr = fmt.Errorf("the components of cluster.kubernetes can't be pinned: %w", err)
	}
	p.pins.Lock.Components = pinned
}
