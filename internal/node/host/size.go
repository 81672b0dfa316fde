package host

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/outfit/outfit/internal/node/volume"
)

// namesPerRead keeps a folder with millions of entries from being listed whole.
const namesPerRead = 256

// Measure counts what lies under a folder, without following links or entering other file systems. It stops
// after limit entries, or when ctx ends, even if the file system hangs. Files for which skip is true don't count.
func Measure(ctx context.Context, folder string, limit int, skip func(path string) bool) volume.Size {
	m := &measurement{left: limit, skip: skip}
	done := make(chan struct{})
	go func() {
		defer close(done)
		info, err := os.Stat(folder)
		if err != nil {
			m.miss(err)
			return
		}
		m.device = deviceOf(info)
		for m.queue = []string{folder}; len(m.queue) > 0 && m.left >= 0 && ctx.Err() == nil; m.queue = m.queue[1:] {
			m.miss(m.read(ctx, m.queue[0]))
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return volume.Size{Bytes: m.bytes.Load(), Files: int(m.files.Load()), Partial: m.partial.Load() || ctx.Err() != nil}
}

type measurement struct {
	left   int
	skip   func(string) bool
	device uint64
	queue  []string

	// These are read while a walk hangs.
	bytes   atomic.Int64
	files   atomic.Int64
	partial atomic.Bool
}

var errTooLarge = errors.New("too many entries")

// miss notes that something went uncounted. What has been deleted meanwhile isn't missed.
func (m *measurement) miss(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		m.partial.Store(true)
	}
}

func (m *measurement) read(ctx context.Context, folder string) error {
	// A container may put a pipe in the folder's place, and opening that would block.
	listing, err := os.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer listing.Close()
	for ctx.Err() == nil {
		names, err := listing.Readdirnames(namesPerRead)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			m.left--
			if m.left < 0 {
				return errTooLarge
			}
			m.miss(m.count(filepath.Join(folder, name)))
		}
	}
	return ctx.Err()
}

func (m *measurement) count(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir() && deviceOf(info) != m.device:
		return syscall.EXDEV
	case info.IsDir():
		m.queue = append(m.queue, path)
	case (info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0) && !m.skip(path):
		m.files.Add(1)
		m.bytes.Add(info.Size())
	}
	return nil
}

func deviceOf(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return uint64(stat.Dev) //nolint:unconvert // its type differs between systems
	}
	return 0
}

// Resolve follows every link in a real path, as far as the path exists.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(Resolve(parent), filepath.Base(path))
}
