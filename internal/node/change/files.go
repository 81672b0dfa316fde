package change

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Lstat implements machine.Reader.
func (n *Node) Lstat(p resource.Path) (machine.Found, error) { return n.Host.Lstat(p) }

// StatFolder implements machine.Reader.
func (n *Node) StatFolder(p resource.Path) (machine.Found, error) { return n.Host.StatFolder(p) }

// Access implements machine.Reader.
func (n *Node) Access(p resource.Location, mode resource.AccessMode) error {
	needed := uint32(unix.R_OK)
	if mode == resource.Write {
		needed |= unix.W_OK
	}
	return unix.Access(n.Host.Real(string(p)), needed)
}

// LookupOwner implements machine.Reader.
func (*Node) LookupOwner(stated resource.Ownership, fallback machine.Owner) (machine.Owner, error) {
	return host.LookupOwner(stated, fallback)
}

// WriteFile implements machine.Writer.
func (s *Step) WriteFile(p resource.Path, content io.Reader, mode resource.Mode, owner machine.Owner) error {
	xattrs, err := s.inheritedXattrs(p, owner)
	if err != nil {
		return err
	}
	if err := s.occupy(p); err != nil {
		return err
	}
	return s.writeFile(p, content, host.FileMetadata{Mode: mode, Owner: owner, Xattrs: xattrs})
}

// WriteLink implements machine.Writer.
func (s *Step) WriteLink(p resource.Path, target string) error {
	if err := s.occupy(p); err != nil {
		return err
	}
	return s.writeLink(p, target, machine.Unchanged, s.revertedXattrs(p, machine.Link))
}

func (s *Step) writeLink(p resource.Path, target string, owner machine.Owner, xattrs host.Xattrs) error {
	if err := s.node.Host.WriteLink(p, target, owner); err != nil {
		return err
	}
	return s.node.Host.AddLinkXattrs(p, xattrs)
}

// occupy gets p ready to be replaced by a file or link.
func (s *Step) occupy(p resource.Path) error {
	if err := s.makeParents(p); err != nil {
		return err
	}
	if err := s.claimFiles(p); err != nil {
		return err
	}
	return s.saveIfEdited(p)
}

func (s *Step) makeParents(p resource.Path) error {
	if parent := p.Parent(); parent != "/" {
		return s.MakeFolder(parent, 0o755, machine.Unchanged)
	}
	return nil
}

// MakeFolder implements machine.Writer.
func (s *Step) MakeFolder(p resource.Path, mode resource.Mode, owner machine.Owner) error {
	found, err := machine.LookFor(s, p, true)
	if err != nil || found.Kind == machine.Folder {
		return err
	}
	if err := s.makeParents(p); err != nil {
		return err
	}
	if err := s.claim(true, p); err != nil {
		return err
	}
	if err := s.node.Host.MakeFolder(p, mode, owner); err != nil {
		return err
	}
	return s.node.Host.AddFolderXattrs(p, s.revertedXattrs(p, machine.Folder))
}

// SetFolder implements machine.Writer.
func (s *Step) SetFolder(mode *resource.Mode, owner machine.Owner) error {
	p, writes := s.resource.Path()
	if !writes {
		return fmt.Errorf("%s has no folder", s.resource.ID)
	}
	if err := s.claim(true, p); err != nil {
		return err
	}
	if err := errors.Join(s.recordFolder(p), s.recordXattrs(p)); err != nil {
		return err
	}
	return s.node.Host.SetFolder(p, mode, owner)
}

// SetFile implements machine.Writer.
func (s *Step) SetFile(mode resource.Mode, owner machine.Owner) error {
	p, writes := s.resource.Path()
	if !writes {
		return fmt.Errorf("%s has no file", s.resource.ID)
	}
	return s.node.Host.SetFile(p, mode, owner)
}

// recordFolder journals the mode and owner that a folder had before this release. The last
// release's resource may state neither, so applying that again wouldn't restore them.
func (s *Step) recordFolder(p resource.Path) error {
	if s.Reverting() || s.hasRecordedFolder() {
		return nil
	}
	found, err := s.StatFolder(p)
	if err != nil {
		return err
	}
	before := &journal.FolderBefore{Release: s.node.Record.Current().ID, Found: found}
	return s.amend(func(e *journal.Entry) { e.Folder = before })
}

func (s *Step) hasRecordedFolder() bool {
	before := s.entry().Folder
	return before != nil && before.Release == s.node.Record.Current().ID
}

// RevertFolder implements machine.Writer.
func (s *Step) RevertFolder() error {
	if !s.Reverting() || !s.hasRecordedFolder() {
		return nil
	}
	p, _ := s.resource.Path()
	found, err := s.StatFolder(p)
	if err != nil || found.Kind != machine.Folder {
		return err
	}
	if err := s.node.Host.AddFolderXattrs(p, s.revertedXattrs(p, machine.Folder)); err != nil {
		return err
	}
	before := restorable(s.entry().Folder.Found)
	return s.node.Host.SetFolder(p, &before.Mode, before.Owner)
}

// restorable leaves out an owner that only root could give back.
func restorable(before machine.Found) machine.Found {
	if !host.CanChangeOwners() {
		before.Owner = machine.Unchanged
	}
	return before
}

// Place implements machine.Writer.
func (s *Step) Place(next map[resource.Path]machine.Placed) error {
	var gone []resource.Path
	for p, before := range s.entry().Placed {
		after, stays := next[p]
		if !stays || (after.Kind == machine.Folder) != (before.Kind == machine.Folder) {
			gone = append(gone, p)
		}
	}
	if err := s.Restore(gone...); err != nil {
		return err
	}
	if err := s.saveIntruders(next); err != nil {
		return err
	}
	err := s.amend(func(e *journal.Entry) {
		e.Former = withFormer(e.Former, placedContent(e.Placed), placedContent(next))
		e.Placed = next
	})
	if err != nil {
		return err
	}
	var leaves []resource.Path
	for _, p := range slices.Sorted(maps.Keys(next)) {
		if _, parentIsPlaced := next[p.Parent()]; !parentIsPlaced {
			if err := s.makeParents(p); err != nil {
				return err
			}
		}
		if next[p].Kind != machine.Folder {
			leaves = append(leaves, p)
		} else if err := s.MakeFolder(p, next[p].Mode, machine.Unchanged); err != nil {
			return err
		}
	}
	return s.claimFiles(leaves...) // in one line of the journal, however large the tree
}
