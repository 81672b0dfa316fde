package pin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
)

// Rebuilt returns the names of the images whose layout or archive no longer holds what the lock has. It contacts nobody.
func (p Pinner) Rebuilt(ctx context.Context) map[string]bool {
	current, _ := p.Project.ReadLock() // a damaged lock has no pins, and loading has reported it
	lookups := p.newLookups()
	rebuilt := map[string]bool{}
	for _, i := range p.Project.Images() {
		pinned := current.Images[i.Origin]
		if i.From != nil && i.From.Digest == "" && pinned.From == i.From.String() {
			now, err := lookups.keepUnlessRebuilt(ctx, build.SourceOf(i), pinned.Digest)
			rebuilt[i.Name] = err != nil || now != pinned.Digest
		}
	}
	return rebuilt
}

// keepUnlessRebuilt returns the locked digest, or what a layout or archive holds now. One that is
// missing keeps its pin, because the store may have the image.
func (l *lookups) keepUnlessRebuilt(ctx context.Context, source oci.Source, locked digest.Digest) (digest.Digest, error) {
	if locked == "" || !source.IsOnDisk() {
		return locked, nil
	}
	var file unix.Stat_t
	switch err := unix.Stat(source.Location, &file); {
	case errors.Is(err, fs.ErrNotExist):
		return locked, nil
	case err != nil:
		return "", fmt.Errorf("reading %s: %w", source, err)
	case source.Transport == oci.Archive:
		return l.resolveArchive(ctx, source, file)
	default:
		return l.resolve(ctx, source)
	}
}

// resolveArchive spares unpacking a file that is as it was. It goes by the change time, which no build tool can set.
func (l *lookups) resolveArchive(ctx context.Context, source oci.Source, file unix.Stat_t) (digest.Digest, error) {
	key := "archive " + source.String()
	stamp := fmt.Sprintf("%d %d %d ", file.Ino, file.Size, file.Ctim.Nano())
	if known, unchanged := strings.CutPrefix(l.Copier.Memo.Get(key), stamp); unchanged {
		return digest.Parse(known)
	}
	id, err := l.resolve(ctx, source)
	if err == nil {
		_ = l.Copier.Memo.Set(key, stamp+id.String()) // there may be no cache yet, and pinning makes none
	}
	return id, err
}
