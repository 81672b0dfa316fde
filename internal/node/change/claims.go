package change

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const backupsFolder = "backups"

func (n *Node) backupPath(p resource.Path) string {
	return filepath.Join(n.Folder, backupsFolder, digest.FromString(string(p)).Encoded())
}

// Claimed implements machine.Reader.
func (n *Node) Claimed(p resource.Path) bool { return n.Record.Claims[p] != nil }

// claimFiles is claim for files and links. A path may still be in another resource's tree,
// if that resource gives it up later in the release.
func (s *Step) claimFiles(paths ...resource.Path) error {
	err := s.displace(func(other *journal.Entry) bool {
		return len(other.Placed) > 0 && slices.ContainsFunc(paths, func(p resource.Path) bool {
			_, holds := other.Placed[p]
			return holds
		})
	})
	if err != nil {
		return err
	}
	if err := s.recordXattrs(paths...); err != nil {
		return err
	}
	return s.claim(false, paths...)
}

// claim journals what is at each path before Outfit first changes it. A file is backed
// up first, so a claim never points at a backup that isn't there.
func (s *Step) claim(folders bool, paths ...resource.Path) error {
	claims := map[resource.Path]*journal.Claim{}
	for _, p := range paths {
		if existing := s.node.Record.Claims[p]; existing != nil && existing.Folder == folders {
			continue
		}
		found, err := machine.LookFor(s, p, folders)
		if err != nil {
			return err
		}
		if found.Kind == machine.File {
			if err := s.node.backUp(p); err != nil {
				return fmt.Errorf("backing up %s: %w", p, err)
			}
			s.adopted[p] = true
		}
		claims[p] = &journal.Claim{Before: found, Folder: folders}
		if found.Kind != machine.Nothing {
			claims[p].Xattrs, err = s.node.Host.Xattrs(p, folders)
			if err != nil {
				return err
			}
		}
	}
	return s.writeClaims(claims)
}

// writeClaims drops those that are nil. Their backups stay until DropUnusedBackups.
func (s *Step) writeClaims(claims map[resource.Path]*journal.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	return s.node.Write(journal.Change{Claims: claims})
}

func (n *Node) backUp(p resource.Path) error {
	return n.Read(p, func(content io.Reader) error { return writePrivate(n.backupPath(p), content) })
}

// Disown implements machine.Writer.
func (s *Step) Disown(p resource.Path) error {
	if written, _ := s.pathsOfOthers(); written[p] && !s.declares(p) {
		return nil // the claim is that resource's
	}
	if err := s.saveBackup(p); err != nil {
		return err
	}
	return s.writeClaims(map[resource.Path]*journal.Claim{p: nil})
}

// Restore implements machine.Writer. It goes deepest first, and also removes the folders
// above the paths that Outfit made and that are now empty.
func (s *Step) Restore(paths ...resource.Path) error {
	if len(paths) == 0 {
		return nil
	}
	claims := s.node.Record.Claims
	candidates := map[resource.Path]bool{}
	for _, p := range paths {
		candidates[p] = true
		for parent := p.Parent(); parent != "/"; parent = parent.Parent() {
			if claim := claims[parent]; claim != nil && claim.Folder && claim.Before.Kind == machine.Nothing {
				candidates[parent] = true
			}
		}
	}
	written, mounted := s.pathsOfOthers()
	going := slices.DeleteFunc(slices.Sorted(maps.Keys(candidates)), func(p resource.Path) bool {
		return claims[p] == nil || written[p] || claims[p].Folder && mounted[p]
	})
	if err := s.recordXattrs(going...); err != nil {
		return err
	}
	released := map[resource.Path]*journal.Claim{}
	for _, p := range slices.Backward(going) {
		if err := s.saveIfEdited(p); err != nil {
			return err
		}
		restored, err := s.restore(p, claims[p])
		if err != nil {
			return err
		}
		if restored {
			released[p] = nil
		}
	}
	return s.writeClaims(released)
}

// pathsOfOthers returns the paths that the node's other resources write, and those that they mount or access.
func (s *Step) pathsOfOthers() (written, mounted map[resource.Path]bool) {
	written = map[resource.Path]bool{}
	mounted = map[resource.Path]bool{}
	own := s.resource.Key()
	for key, entry := range s.node.Record.Entries {
		if key == own {
			continue
		}
		if p, writes := entry.Resource.Path(); writes {
			written[p] = true
		}
		for p := range entry.Placed {
			written[p] = true
		}
		if access, isAccess := entry.Resource.Body.(*resource.Access); isAccess {
			mounted[resource.Path(access.Path)] = true
		}
		for _, p := range entry.Resource.Mounts() {
			mounted[p] = true
		}
	}
	return written, mounted
}

// restore reports false for a folder that Outfit made and that still holds something.
// Its claim stays, so that it can go with the last of Outfit's files in it.
func (s *Step) restore(p resource.Path, claim *journal.Claim) (bool, error) {
	disk := s.node.Host
	before := restorable(claim.Before)
	found, err := disk.Lstat(p)
	switch {
	case err != nil:
		return false, err
	case before.Kind == machine.Nothing && found.Kind != machine.Nothing && claim.Folder != (found.Kind == machine.Folder):
		return true, nil // someone has put their own in its place
	case before.Kind == machine.Nothing && s.node.withOwnLines(p, "") != "":
		return false, host.ReplaceText(disk.Real(string(p)), s.node.withOwnLines(p, "")) // it goes with those lines
	case before.Kind == machine.Nothing:
		return disk.Remove(p)
	case before.Kind == machine.Folder && found.Kind != machine.Folder && found.Kind != machine.Link:
		return true, nil
	case before.Kind == machine.Folder:
		return true, errors.Join(disk.AddFolderXattrs(p, claim.Xattrs), disk.SetFolder(p, &before.Mode, before.Owner))
	case found.Kind == machine.Folder:
		return false, fmt.Errorf("the %s that was at %s can't be put back, because a folder is there now; move that away", before.Kind, p)
	}
	if err := s.makeParents(p); err != nil {
		return false, err
	}
	if before.Kind == machine.Link {
		return true, s.writeLink(p, before.Target, before.Owner, claim.Xattrs)
	}
	backup, err := os.Open(s.node.backupPath(p))
	if err != nil {
		return false, fmt.Errorf("putting back %s: %w", p, err)
	}
	defer backup.Close()
	metadata := host.FileMetadata{Mode: before.Mode, Owner: before.Owner, Xattrs: claim.Xattrs}
	if claim.Xattrs == nil {
		present, err := disk.Xattrs(p, false)
		if err != nil {
			return false, err
		}
		metadata.Xattrs = present.ForNewContent().WithoutGrants()
	}
	return true, s.writeFile(p, backup, metadata)
}

// DropUnusedBackups also removes those that a killed run made and never claimed.
func (n *Node) DropUnusedBackups() error {
	needed := map[string]bool{}
	for p, claim := range n.Record.Claims {
		needed[n.backupPath(p)] = claim.Before.Kind == machine.File
	}
	folder := filepath.Join(n.Folder, backupsFolder)
	backups, err := os.ReadDir(folder)
	for _, backup := range backups {
		if path := filepath.Join(folder, backup.Name()); !needed[path] {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// WillBeFreed implements machine.Reader.
func (n *Node) WillBeFreed(p resource.Path, folder bool, found machine.Found) bool {
	if claim := n.Record.Claims[p]; claim != nil {
		return claim.Folder != folder && n.madeAllOf(p)
	}
	if found.Kind != "" {
		return false
	}
	// p couldn't be reached, perhaps because a file of Outfit's is where a folder must be.
	for parent := p.Parent(); parent != "/"; parent = parent.Parent() {
		if claim := n.Record.Claims[parent]; claim != nil && !claim.Folder {
			now, err := n.Host.Lstat(parent)
			return err == nil && now.Kind == machine.File && claim.Before.Kind == machine.Nothing
		}
	}
	return false
}

// madeAllOf reports whether p, and all that is in it, would go with Outfit's resources.
func (n *Node) madeAllOf(p resource.Path) bool {
	claim := n.Record.Claims[p]
	if claim == nil || claim.Before.Kind != machine.Nothing {
		return false
	}
	if !claim.Folder {
		return true
	}
	names, err := n.Host.List(p)
	isForeign := func(name string) bool { return !n.madeAllOf(p + "/" + resource.Path(name)) }
	return err == nil && !slices.ContainsFunc(names, isForeign)
}
