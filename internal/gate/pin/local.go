package pin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/build"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
)

// Drift is how an image's sources on this machine compare with the lock.
type Drift struct {
	Changed bool
	// Err says why one can't be read, so that there is no telling.
	Err error
}

// Rebuilt compares the lock with each image's layouts, archives and build contexts, and with those
// of the images that it is composed from. It contacts nobody, and builds nothing.
func (p Pinner) Rebuilt(ctx context.Context) map[string]Drift {
	current, _ := p.Project.ReadLock() // a damaged lock has no pins, and loading has reported it
	lookups := p.newLookups()
	var changes parallel.Once[string, bool]
	drifts := map[string]Drift{}
	for _, i := range p.Project.Images() {
		var drift Drift
		for _, part := range build.WithParts(p.Project, i) {
			changed, err := changes.Get(part.Origin, func() (bool, error) { return lookups.hasChanged(ctx, part, current) })
			drift.Changed = drift.Changed || changed
			drift.Err = cmp.Or(drift.Err, err)
		}
		drifts[i.Name] = drift
	}
	return drifts
}

func (l *lookups) hasChanged(ctx context.Context, i project.Image, current lockfile.Lock) (bool, error) {
	if i.Build != nil {
		return l.contextHasChanged(ctx, i, current.Images[i.Origin])
	}
	for _, locked := range lockedSourcesOf(i, current) {
		source, err := oci.ParseSource(locked.from)
		if err != nil || source.Digest != "" { // a download, or a source that can't move
			continue
		}
		now, err := l.keepUnlessRebuilt(ctx, build.Locate(locked.folder, source), locked.locked)
		if err != nil || now != locked.locked {
			return err == nil, err
		}
	}
	return false, nil
}

func (l *lookups) contextHasChanged(ctx context.Context, i project.Image, pinned lockfile.Image) (bool, error) {
	if pinned.Build == nil {
		return false, nil
	}
	source, err := build.ReadSource(ctx, l.Project, i)
	if errors.Is(err, build.ErrNoDockerfile) && l.Brought(i, pinned.Digest) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	platforms := pinned.BuiltFor()
	if len(i.Platforms) > 0 {
		platforms = sorted(i.Platforms)
	}
	return source.Hash(platforms, pinned.Inputs) != pinned.Build.Hash, nil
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
