package gate

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/project/spec"
)

// download fetches a URL into the embedded store, once in a run, and returns the digest of what came.
func (g *Gate) download(ctx context.Context, url spec.DownloadURL) (digest.Digest, error) {
	return g.downloads.Get(url, func() (digest.Digest, error) {
		if g.Offline {
			return "", errors.New("--offline forbids downloading it")
		} else if err := g.enter(); err != nil {
			return "", err
		}
		defer g.transfers.Take()()
		var id digest.Digest
		err := g.readURL(ctx, url, func(content httpx.Content) error {
			transfer := g.Progress.Transfer("downloading "+url.Public(), content.Size)
			defer transfer.Done()
			stored, err := g.Embedded.Blobs.Create("", func(to io.Writer) error {
				_, err := io.Copy(io.MultiWriter(to, transfer), content)
				return err
			})
			id = stored.Digest
			return err
		})
		if err != nil {
			return "", err
		}
		return id, g.memo.Set(servedKey(url, id), "yes")
	})
}

// readURL hands a URL's content to use, trusting the project's authorities.
func (g *Gate) readURL(ctx context.Context, url spec.DownloadURL, use func(httpx.Content) error) error {
	transport, err := httpx.NewTransport(url.Host(), httpx.Options{Authorities: registry.Authorities(g.project.Hosts()), Say: g.Progress.Note})
	if err != nil {
		return err
	}
	return httpx.ExplainDistrust(transport.Download(ctx, string(url), use), url.Host())
}

// servedKey is the memo's, for a URL that has been seen to give some content.
func servedKey(url spec.DownloadURL, id digest.Digest) string {
	return fmt.Sprintf("served %s %s", digest.FromString(string(url)).Encoded(), id)
}

// hasDownload doesn't take a stated hash on trust, since it may be left over from another version's URL.
func (g *Gate) hasDownload(in spec.Input, pin digest.Digest) bool {
	_, kept := g.Embedded.Blobs.Size(pin)
	return kept && (in.SHA256 == "" || g.memo.Get(servedKey(in.URL, pin)) != "")
}

// requireDownload makes sure that the embedded store has the pinned content of a URL.
func (g *Gate) requireDownload(ctx context.Context, in spec.Input, pin digest.Digest) error {
	if g.hasDownload(in, pin) {
		return nil
	}
	got, err := g.download(ctx, in.URL)
	if err == nil && got != pin {
		return fault.WithHint(fmt.Errorf("its hash is wrong: expected %s, got %s", pin, got),
			"find out why before you take it: correct its sha256, or if it has none run `outfit lock --update`")
	}
	return err
}
