package gate

import (
	"context"
	"io"
	"path/filepath"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/project"
)

// What a project's cache and a tenant's both hold.
const (
	storeFolder   = "store"
	indexesFolder = "packages"
	memoFile      = "memo-v1"
)

// Exclude waits until no other command is at work in a project's cache, and keeps them out
// until the result is closed. Pruning does that before it reads anything.
func Exclude(ctx context.Context, cache string, reporter progress.Reporter) (io.Closer, error) {
	return lockCache(ctx, cache, atomicfile.TryLock, reporter)
}

func lockCache(ctx context.Context, cache string, try func(string) (io.Closer, error), reporter progress.Reporter) (io.Closer, error) {
	if err := project.MakeCache(cache); err != nil {
		return nil, err
	}
	return atomicfile.Await(ctx, try, filepath.Join(cache, "lock"), func() { reporter.Note("waiting for another Outfit to finish with " + cache) })
}
