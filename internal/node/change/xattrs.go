package change

import (
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// recordXattrs journals the extended attributes of paths that this release is about to change or remove.
// No resource states them, so applying the last release again wouldn't bring them back.
func (s *Step) recordXattrs(paths ...resource.Path) error {
	if s.Reverting() {
		return nil
	}
	release := s.node.Record.Current().ID
	recorded := map[resource.Path]*journal.XattrsBefore{}
	for _, p := range paths {
		claim := s.node.Record.Claims[p]
		if earlier := s.node.Record.Xattrs[p]; claim == nil || earlier != nil && earlier.Release == release {
			continue
		}
		found, err := machine.LookFor(s, p, claim.Folder)
		if err != nil {
			continue // something else has taken its place, and is left alone
		}
		present, err := s.node.Host.Xattrs(p, claim.Folder)
		if err != nil {
			return err
		}
		if len(present) > 0 {
			recorded[p] = &journal.XattrsBefore{Release: release, Kind: found.Kind, Xattrs: present}
		}
	}
	if len(recorded) == 0 {
		return nil
	}
	return s.node.Write(journal.Change{Xattrs: recorded})
}

// revertedXattrs returns what recordXattrs noted, if that release is being reverted. Otherwise it returns nil.
func (s *Step) revertedXattrs(p resource.Path, kind machine.Kind) host.Xattrs {
	before := s.node.Record.Xattrs[p]
	if !s.Reverting() || before == nil || before.Release != s.node.Record.Current().ID || before.Kind != kind {
		return nil
	}
	return before.Xattrs
}

// inheritedXattrs returns those for the file that is about to replace the one at p. An ACL and capabilities
// pass on only if they were given to Outfit's own file, by root or by the new file's owner.
func (s *Step) inheritedXattrs(p resource.Path, owner machine.Owner) (host.Xattrs, error) {
	if reverted := s.revertedXattrs(p, machine.File); reverted != nil {
		return reverted, nil
	}
	found, err := s.Lstat(p)
	if err != nil || found.Kind != machine.File {
		return nil, err
	}
	present, err := s.node.Host.Xattrs(p, false)
	if err != nil {
		return nil, err
	}
	trusted := found.UID == 0 || found.UID == owner.UID || !host.CanChangeOwners()
	if !trusted || s.node.Record.Claims[p] == nil || s.adopted[p] {
		present = present.WithoutGrants()
	}
	return present.ForNewContent(), nil
}

// DropXattrs forgets those that were kept for a revert.
func (n *Node) DropXattrs() error {
	dropped := map[resource.Path]*journal.XattrsBefore{}
	for p := range n.Record.Xattrs {
		dropped[p] = nil
	}
	if len(dropped) == 0 {
		return nil
	}
	return n.Write(journal.Change{Xattrs: dropped})
}
