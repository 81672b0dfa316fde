package gate

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/web"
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
		transport, err := web.NewTransport(url.Host(), web.Options{CAFile: g.project.Hosts()[url.Host()].CAFile, Say: g.Progress.Note})
		if err != nil {
			return "", err
		}
		var id digest.Digest
		err = transport.Download(ctx, string(url), func(content io.Reader, size int64) error {
			transfer := g.Progress.Transfer("downloading "+url.Public(), size)
			defer transfer.Done()
			stored, err := g.Embedded.Blobs.Create("", func(to io.Writer) error {
				_, err := io.Copy(io.MultiWriter(to, transfer), content)
				return err
			})
			id = stored.Digest
			return err
		})
		return id, err
	})
}

// requireDownload makes sure that the embedded store has the pinned content of a URL.
func (g *Gate) requireDownload(ctx context.Context, url spec.DownloadURL, pin digest.Digest) error {
	if _, kept := g.Embedded.Blobs.Size(pin); kept {
		return nil
	}
	got, err := g.download(ctx, url)
	if err == nil && got != pin {
		return fault.WithHint(fmt.Errorf("its hash is wrong: expected %s, got %s", pin, got),
			"find out why before you take it: correct its sha256, or if it has none run `outfit lock --update`")
	}
	return err
}
