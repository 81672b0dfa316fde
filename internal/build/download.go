package build

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/project/spec"
)

// Downloader fetches the URLs that a project names.
type Downloader struct {
	Blobs       blob.Folder
	Memo        *kvcache.Cache
	Authorities httpx.Authorities
	Offline     bool
	Progress    progress.Reporter
	Transfers   parallel.Slots
	// Prepare is called before anything is written to Blobs.
	Prepare func() error
}

// StartOf returns the first bytes at a URL, and stores nothing.
func (d *Downloader) StartOf(ctx context.Context, url spec.DownloadURL, most int64) (start []byte, _ error) {
	if d.Offline {
		return nil, fmt.Errorf("%s: --offline forbids asking for it", url.Public())
	}
	err := d.read(ctx, url, func(content httpx.Content) (err error) {
		start, err = io.ReadAll(io.LimitReader(content, most))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url.Public(), err)
	}
	return start, nil
}

func (d *Downloader) read(ctx context.Context, url spec.DownloadURL, use func(httpx.Content) error) error {
	transport, err := httpx.NewTransport(url.Host(), httpx.Options{Authorities: d.Authorities, Say: d.Progress.Note})
	if err != nil {
		return err
	}
	return httpx.ExplainDistrust(transport.Download(ctx, string(url), use), url.Host())
}

func (d *Downloader) download(ctx context.Context, url spec.DownloadURL) (digest.Digest, error) {
	if d.Offline {
		return "", errors.New("--offline forbids downloading it")
	}
	if err := d.Prepare(); err != nil {
		return "", err
	}
	defer d.Transfers.Take()()
	var id digest.Digest
	err := d.read(ctx, url, func(content httpx.Content) error {
		transfer := d.Progress.Transfer("downloading "+url.Public(), content.Size)
		defer transfer.Done()
		stored, err := d.Blobs.Create("", func(to io.Writer) error {
			_, err := io.Copy(io.MultiWriter(to, transfer), content)
			return err
		})
		id = stored.Digest
		return err
	})
	if err != nil {
		return "", err
	}
	return id, d.Memo.Set(servedKey(url, id), "yes")
}

// servedKey is the memo's, for a URL that has been seen to give some content.
func servedKey(url spec.DownloadURL, id digest.Digest) string {
	return fmt.Sprintf("served %s %s", digest.FromString(string(url)).Encoded(), id)
}

// has doesn't take a stated hash on trust, since it may be left over from another version's URL.
func (d *Downloader) has(in spec.Input, pin digest.Digest) bool {
	_, kept := d.Blobs.Size(pin)
	return kept && (in.SHA256 == "" || d.Memo.Get(servedKey(in.URL, pin)) != "")
}

// Downloads fetches each URL at most once, so that all who name it get the same content.
type Downloads struct {
	downloader *Downloader
	fetched    parallel.Once[spec.DownloadURL, digest.Digest]
}

// Batch starts a set of downloads.
func (d *Downloader) Batch() *Downloads { return &Downloads{downloader: d} }

// Get fetches a URL into the embedded store's folder, and returns the digest of what came.
func (d *Downloads) Get(ctx context.Context, url spec.DownloadURL) (digest.Digest, error) {
	return d.fetched.Get(url, func() (digest.Digest, error) { return d.downloader.download(ctx, url) })
}

// require makes sure that the folder has the pinned content of a URL.
func (d *Downloads) require(ctx context.Context, in spec.Input, pin digest.Digest) error {
	if d.downloader.has(in, pin) {
		return nil
	}
	got, err := d.Get(ctx, in.URL)
	if err == nil && got != pin {
		return fault.WithHint(fmt.Errorf("its hash is wrong: expected %s, got %s", pin, got),
			"find out why before you take it: correct its sha256, or if it has none run `outfit lock --update`")
	}
	return err
}
