package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/project/spec"
)

// StartOf returns the first bytes at a URL, which is reached as the project's other downloads are.
func (g *Gate) StartOf(ctx context.Context, url spec.DownloadURL, most int64) (start []byte, _ error) {
	if g.Offline {
		return nil, fmt.Errorf("%s: --offline forbids asking for it", url.Public())
	}
	err := g.readURL(ctx, url, func(content httpx.Content) (err error) {
		start, err = io.ReadAll(io.LimitReader(content, most))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url.Public(), err)
	}
	return start, nil
}

// PinComponents returns official components' hashes by URL: those that are known, and the rest from the .sha256 beside each.
func (g *Gate) PinComponents(ctx context.Context, components []upgrade.Component, known map[string]digest.Digest) (map[string]digest.Digest, error) {
	hashes, errs := parallel.Try(components, parallelBlobs, func(c upgrade.Component) (digest.Digest, error) {
		if hash := known[c.URL]; hash != "" {
			return hash, nil
		}
		return g.publishedHash(ctx, spec.DownloadURL(c.URL+".sha256"))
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

func (g *Gate) publishedHash(ctx context.Context, url spec.DownloadURL) (digest.Digest, error) {
	if url.IsUnprotected() {
		return "", errors.New("a hash is only taken over https")
	}
	text, err := g.StartOf(ctx, url, 1024)
	hash := digest.NewDigestFromEncoded(digest.SHA256, strings.ToLower(append(strings.Fields(string(text)), "")[0]))
	if err == nil && hash.Validate() != nil {
		err = fmt.Errorf("%s holds no SHA-256 hash", url.Public())
	}
	return hash, err
}

// pinCluster leaves the lock's components as they were if the new ones can't be had.
func (g *Gate) pinCluster(ctx context.Context, current lockfile.Lock, update lockfile.Update, pins *Pins) {
	official, known := g.project.Spec.Cluster.Official(), current.Components
	if update.All {
		known = nil
	} else if g.Locked {
		pins.Lock.Components = map[string]digest.Digest{}
		for _, c := range official {
			pins.Lock.Components[c.URL] = known[c.URL]
		}
		return
	}
	var err error
	if pins.Lock.Components, err = g.PinComponents(ctx, official, known); err != nil {
		pins.Lock.Components, pins.noComponents = current.Components, fmt.Errorf("the components of cluster.kubernetes can't be pinned: %w", err)
	}
}
