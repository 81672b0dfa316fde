package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// ReadState gives the project its State, which is empty if there is no folder.
func (p *Project) ReadState(faults *yamldoc.Faults) {
	files, err := p.stateFiles()
	if err != nil {
		faults.Addf(yamldoc.Start(state.Folder), "%v", err)
	}
	p.State = state.Parse(files, faults)
	p.stateAsRead = files
}

// WithState is Bare, and reads the state too.
func WithState(folder string) (*Project, error) {
	p, err := Bare(folder)
	if err != nil {
		return nil, err
	}
	var faults yamldoc.Faults
	p.ReadState(&faults)
	return p, faults.Err()
}

// Salvaged is WithState, but passes over the files that are damaged.
func Salvaged(folder string) (*Project, error) {
	p, err := Bare(folder)
	if err == nil {
		p.stateAsRead, err = p.stateFiles()
	}
	if err == nil {
		p.State, p.damaged, err = state.Salvage(p.stateAsRead)
	}
	return p, err
}

// Damaged returns the files that Salvaged passed over, by their names in the state's folder.
func (p *Project) Damaged() []string { return p.damaged }

// BackUpState copies some of the state's files, as they were read, to a folder in the cache. It returns
// that folder, relative to the project's, or "" if none of them exists.
func (p *Project) BackUpState(names []string, now time.Time) (folder string, _ error) {
	for _, name := range names {
		content, exists := p.stateAsRead[name]
		if !exists {
			continue
		}
		folder = filepath.Join(spec.CacheFolder, "state-"+now.UTC().Format("20060102T150405.000"))
		backup := filepath.Join(p.Folder, folder, name)
		if err := MakeCache(p.Cache); err != nil {
			return "", err
		}
		if err := os.MkdirAll(filepath.Dir(backup), 0o750); err != nil {
			return "", err
		}
		if err := atomicfile.WriteFile(backup, content, 0o600); err != nil {
			return "", err
		}
	}
	return folder, nil
}

// Hold takes the apply lock, which keeps other commands in this folder from applying or writing the
// state until the result is closed.
func (p *Project) Hold() (io.Closer, error) {
	if err := MakeCache(p.Cache); err != nil {
		return nil, err
	}
	lock, err := p.tryApplyLock(atomicfile.TryLock)
	p.locked = err == nil
	return lock, err
}

func (p *Project) tryApplyLock(try func(path string) (io.Closer, error)) (io.Closer, error) {
	lock, err := try(filepath.Join(p.Cache, "apply.lock"))
	if errors.Is(err, atomicfile.ErrLocked) {
		return nil, fault.WithHint(errors.New("another apply is running in this project's folder, and holds its lock"), "wait for it to end")
	}
	return lock, err
}

// stateFiles lists folders itself, because a glob would take one that can't be read for an empty one.
func (p *Project) stateFiles() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, pattern := range state.Patterns {
		entries, err := os.ReadDir(p.stateFilePath(path.Dir(pattern)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			name := path.Join(path.Dir(pattern), entry.Name())
			if matches, _ := path.Match(pattern, name); matches && !strings.HasPrefix(entry.Name(), ".") {
				files[name], err = os.ReadFile(p.stateFilePath(name))
				if err != nil {
					return nil, err
				}
			}
		}
	}
	return files, nil
}

func (p *Project) stateFilePath(name string) string { return filepath.Join(p.StatePath, name) }

// WriteState makes next the project's State, with its private files sealed, and writes the files that differ. It refuses if
// anything else has changed them since they were read.
func (p *Project) WriteState(next state.State) error {
	next = p.Sealed(next)
	before, beforeErr := cmp.Or(p.stored, &p.State).Encode()
	after, afterErr := next.Encode()
	if err := errors.Join(beforeErr, afterErr, MakeCache(p.Cache)); err != nil {
		return err
	}
	if !p.locked {
		notApplying, err := p.tryApplyLock(atomicfile.TryShare)
		if err != nil {
			return err
		}
		defer notApplying.Close()
	}
	lock, err := atomicfile.Lock(filepath.Join(p.Cache, "state.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	onDisk, err := p.stateFiles()
	if err != nil {
		return err
	}
	if !maps.EqualFunc(onDisk, p.stateAsRead, bytes.Equal) {
		return fault.WithHint(fmt.Errorf("something else has changed %s since this command read it", state.Folder), "run the command again")
	}
	for _, name := range p.damaged {
		before[name] = p.stateAsRead[name]
	}
	if err := p.replaceStateFiles(before, after); err != nil {
		return fmt.Errorf("saving the state: %w", err)
	}
	p.State = next.Clone()
	p.stored = nil
	p.damaged = nil
	p.warnOfExposed()
	return nil
}

func (p *Project) replaceStateFiles(before, after map[string][]byte) error {
	names := slices.Sorted(maps.Keys(after))
	for _, pattern := range state.Patterns {
		atomicfile.Sweep(p.stateFilePath(path.Dir(pattern))) // or a killed run's temporary files would be committed
		for _, name := range names {
			if matches, _ := path.Match(pattern, name); matches && !bytes.Equal(before[name], after[name]) {
				if err := p.writeStateFile(name, after[name]); err != nil {
					return err
				}
			}
		}
	}
	for name := range before {
		if after[name] == nil {
			if err := errors.Join(os.Remove(p.stateFilePath(name)), atomicfile.SyncFolder(p.stateFilePath(path.Dir(name)))); err != nil {
				return err
			}
			delete(p.stateAsRead, name)
		}
	}
	return nil
}

func (p *Project) writeStateFile(name string, content []byte) error {
	folder := p.stateFilePath(path.Dir(name))
	if _, err := os.Stat(folder); err != nil {
		if err := os.MkdirAll(folder, 0o755); err != nil { //nolint:gosec // it goes into git
			return err
		}
		// Any of the folders above it may be new too.
		for _, parent := range []string{filepath.Dir(folder), p.StatePath, filepath.Dir(p.StatePath)} {
			if err := atomicfile.SyncFolder(parent); err != nil {
				return err
			}
		}
	}
	p.stateAsRead[name] = content
	return atomicfile.WriteFile(p.stateFilePath(name), content, 0o644)
}
