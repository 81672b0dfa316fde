package agent

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

const backupsFolder = "backups"

func (n *node) backupPath(p resource.Path) string {
	return filepath.Join(n.folder, backupsFolder, digest.FromString(string(p)).Encoded())
}

// claim records what is at each path before Outfit first changes it. A file is backed
// up first, so a claim never points at a backup that isn't there.
func (w *work) claim(folders bool, paths ...resource.Path) error {
	claims := map[resource.Path]*journal.Claim{}
	for _, p := range paths {
		if existing := w.record.Claims[p]; existing != nil && existing.Folder == folders {
			continue
		}
		found, err := w.lookAs(p, folders)
		if err != nil {
			return err
		}
		if found.Kind == host.File {
			if err := w.backUp(p); err != nil {
				return fmt.Errorf("backing up %s: %w", p, err)
			}
		}
		claims[p] = &journal.Claim{Before: found, Folder: folders}
	}
	if len(claims) == 0 {
		return nil
	}
	return w.write(journal.Change{Claims: claims})
}

// lookAs returns what is at p, or an error if a folder, or else a file or link, can't
// take its place without losing it.
func (n *node) lookAs(p resource.Path, folder bool) (host.Found, error) {
	look, fits := n.host.Look, []host.Kind{host.Nothing, host.File, host.Link}
	if folder {
		look, fits = n.host.LookThrough, []host.Kind{host.Nothing, host.Folder}
	}
	found, err := look(p)
	if err == nil && !slices.Contains(fits, found.Kind) {
		err = fmt.Errorf("%s is a %s, which Outfit won't replace; move it away", n.host.Real(string(p)), found.Kind)
	}
	return found, err
}

func (w *work) backUp(p resource.Path) error {
	return w.host.Read(p, func(content io.Reader) error {
		return atomicfile.Write(w.backupPath(p), 0o600, func(backup io.Writer) error {
			_, err := io.Copy(backup, content)
			return err
		})
	})
}

// makeParents makes the folders above p that are missing.
func (w *work) makeParents(p resource.Path) error {
	if parent := p.Parent(); parent != "/" {
		return w.makeFolder(parent, 0o755, host.Unchanged)
	}
	return nil
}

// makeFolder leaves a folder that is there as it is, and unclaimed.
func (w *work) makeFolder(p resource.Path, mode resource.Mode, owner host.Owner) error {
	found, err := w.lookAs(p, true)
	if err != nil || found.Kind == host.Folder {
		return err
	}
	if err := w.makeParents(p); err != nil {
		return err
	}
	if err := w.claim(true, p); err != nil {
		return err
	}
	return w.host.MakeFolder(p, mode, owner)
}

// release puts back what was at each path before, deepest first, and removes the
// folders above them that Outfit made and that are now empty. What another resource
// than owner needs is left alone.
func (w *work) release(owner resource.Key, paths ...resource.Path) error {
	needed, candidates := w.neededPaths(owner), map[resource.Path]bool{}
	for _, p := range paths {
		candidates[p] = true
		for parent := p.Parent(); parent != "/"; parent = parent.Parent() {
			if claim := w.record.Claims[parent]; claim != nil && claim.Folder && claim.Before.Kind == host.Nothing {
				candidates[parent] = true
			}
		}
	}
	released := map[resource.Path]*journal.Claim{}
	for _, p := range slices.Backward(slices.Sorted(maps.Keys(candidates))) {
		if claim := w.record.Claims[p]; claim != nil && !needed(p, claim) {
			restored, err := w.restore(p, claim)
			if err != nil {
				return err
			}
			if restored {
				released[p] = nil
			}
		}
	}
	return w.forget(released)
}

// forget drops claims. Their backups go when the apply ends.
func (w *work) forget(claims map[resource.Path]*journal.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	return w.write(journal.Change{Claims: claims})
}

// dropUnusedBackups also catches those that a killed run made and never claimed.
func (n *node) dropUnusedBackups() error {
	needed := map[string]bool{}
	for p, claim := range n.record.Claims {
		needed[n.backupPath(p)] = claim.Before.Kind == host.File
	}
	folder := filepath.Join(n.folder, backupsFolder)
	backups, err := os.ReadDir(folder)
	for _, backup := range backups {
		if path := filepath.Join(folder, backup.Name()); !needed[path] {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func (w *work) neededPaths(except resource.Key) func(resource.Path, *journal.Claim) bool {
	written, mounted := map[resource.Path]bool{}, map[resource.Path]bool{}
	for key, entry := range w.record.Entries {
		if key == except {
			continue
		}
		if p, writes := entry.Resource.Path(); writes {
			written[p] = true
		}
		for p := range entry.Placed {
			written[p] = true
		}
		if used, isAccess := entry.Resource.Body.(*resource.Access); isAccess {
			mounted[resource.Path(used.Path)] = true
		}
		for _, p := range entry.Resource.Mounts() {
			mounted[p] = true
		}
	}
	return func(p resource.Path, claim *journal.Claim) bool { return written[p] || claim.Folder && mounted[p] }
}

// restore reports false for a folder that Outfit made and that still holds something.
// Its claim stays, so that it can go with the last of Outfit's files in it.
func (w *work) restore(p resource.Path, claim *journal.Claim) (bool, error) {
	before := claim.Before
	if !host.CanChangeOwners() {
		before.Owner = host.Unchanged
	}
	found, err := w.host.Look(p)
	switch {
	case err != nil:
		return false, err
	case before.Kind == host.Nothing && found.Kind != host.Nothing && claim.Folder != (found.Kind == host.Folder):
		return true, nil // someone has put their own in its place
	case before.Kind == host.Nothing:
		return w.host.Remove(p)
	case before.Kind == host.Folder && found.Kind != host.Folder && found.Kind != host.Link:
		return true, nil
	case before.Kind == host.Folder:
		return true, w.host.SetFolder(p, &before.Mode, before.Owner)
	case found.Kind == host.Folder:
		return false, fmt.Errorf("the %s that was at %s can't be put back, because a folder is there now; move that away", before.Kind, p)
	}
	if err := w.makeParents(p); err != nil {
		return false, err
	}
	if before.Kind == host.Link {
		return true, w.host.WriteLink(p, before.Target, before.Owner)
	}
	backup, err := os.Open(w.backupPath(p))
	if err != nil {
		return false, fmt.Errorf("putting back %s: %w", p, err)
	}
	defer backup.Close()
	return true, w.host.WriteFile(p, backup, before.Mode, before.Owner)
}
