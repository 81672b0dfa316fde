package gate

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/progress"
)

// Exclude waits until no other command is at work in a project's cache, and keeps them out
// until the result is closed. Pruning does that before it reads anything.
func Exclude(ctx context.Context, cache string, reporter progress.Reporter) (io.Closer, error) {
	return lockCache(ctx, cache, durable.TryLock, reporter)
}

// lockCache also makes the folder, which git ignores whatever the project's own rules.
func lockCache(ctx context.Context, cache string, try func(string) (io.Closer, error), reporter progress.Reporter) (io.Closer, error) {
	ignore := filepath.Join(cache, ".gitignore")
	if _, err := os.Stat(ignore); err != nil {
		if err := os.MkdirAll(cache, 0o750); err != nil {
			return nil, err
		}
		if err := durable.WriteFile(ignore, []byte("*\n"), 0o644); err != nil {
			return nil, err
		}
	}
	return durable.Await(ctx, try, filepath.Join(cache, "lock"), func() { reporter.Note("waiting for another Outfit to finish with " + cache) })
}
