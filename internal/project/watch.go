package project

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// Polling is cheap and works on every file system, where notifications don't.
const watchInterval = 300 * time.Millisecond

// Watcher notices edits to outfit.yaml, outfit.lock, the state, ./modules, and the local repositories that have `watch`.
type Watcher struct {
	paths []string
	seen  uint64
}

// Watch starts from the files as they are now, whether or not they are valid.
func Watch(folder string) (*Watcher, error) {
	p, err := Read(folder, new(yamldoc.Faults))
	if err != nil {
		return nil, err
	}
	w := &Watcher{paths: []string{p.SpecPath, p.LockPath, p.StatePath, p.Path(ModulesFolder)}}
	if p.Spec != nil {
		for _, r := range p.Spec.Repositories {
			if local := r.Source.Local; r.Enabled && local != nil && local.Watch {
				w.paths = append(w.paths, p.Path(local.Path))
			}
		}
	}
	w.seen = w.fingerprint()
	return w, nil
}

// Await returns once the files have changed and then come to rest.
func (w *Watcher) Await(ctx context.Context) error {
	for last := w.seen; ; {
		if err := interrupt.Sleep(ctx, watchInterval); err != nil {
			return err
		}
		now := w.fingerprint()
		if now != w.seen && now == last {
			w.seen = now
			return nil
		}
		last = now
	}
}

func (w *Watcher) fingerprint() uint64 {
	state := fnv.New64a()
	for _, path := range w.paths {
		describeTree(state, path, 1)
	}
	return state.Sum64()
}

// describeTree follows links to folders, such as a module's, but no more than that many in a row.
func describeTree(to io.Writer, folder string, links int) {
	folder, _ = filepath.EvalSymlinks(folder) // what can't be read is then absent, and that is a state too
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		switch info, _ := os.Stat(path); {
		case info == nil:
		case !info.IsDir():
			_, _ = fmt.Fprintln(to, path, info.Size(), info.Mode(), info.ModTime().UnixNano())
		case !entry.IsDir() && links > 0:
			describeTree(to, path, links-1)
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == spec.CacheFolder):
			return fs.SkipDir
		}
		return nil
	})
}
