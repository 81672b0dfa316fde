package change

import (
	"cmp"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Scope is the release or revert that steps belong to.
type Scope struct {
	Declaration resource.Declaration
	Reverting   bool
	// Note and Warn tell the user. They may be called at once.
	Note func(text string)
	Warn func(text string)
	// Trial is for one step on a container.
	Trial machine.Trial
}

// Step changes the node for one resource, which the journal has as pending until Finish.
type Step struct {
	runner
	resource resource.Resource
	removing bool
	// adopted are the files that were someone else's until this step claimed them.
	adopted map[resource.Path]bool
	// redirects is the script that this step has last loaded.
	redirects string
}

var _ machine.Writer = (*Step)(nil)

// StartApply journals r as pending, at a place in the declaration. The due resources become
// pending in the same line, so that their restart isn't lost if the apply stops in between.
func (n *Node) StartApply(scope Scope, r resource.Resource, order int, due []resource.Key) (*Step, error) {
	entries := n.pending(r.Key(), due)
	own := entries[r.Key()]
	own.Former = withFormer(own.Former, n.declaredContent(own.Resource), n.declaredContent(r))
	own.FormerSecrets = formerSecrets(own, r)
	own.Resource = r
	own.Order = order
	own.Role = scope.Declaration.RoleOf(r.ID)
	if err := n.Write(journal.Change{Entries: entries}); err != nil {
		return nil, err
	}
	return &Step{runner: newRunner(n, scope), resource: r, adopted: map[resource.Path]bool{}}, nil
}

// StartRemoval is StartApply for a resource that is to leave the ledger.
func (n *Node) StartRemoval(scope Scope, key resource.Key, due []resource.Key) (*Step, error) {
	r := n.Record.Entries[key].Resource
	if err := n.Write(journal.Change{Entries: n.pending(key, due)}); err != nil {
		return nil, err
	}
	return &Step{runner: newRunner(n, scope), resource: r, removing: true, adopted: map[resource.Path]bool{}}, nil
}

// pending returns copies of the entries: one marked as begun, and those of due that the node has marked as due.
func (n *Node) pending(begun resource.Key, due []resource.Key) map[resource.Key]*journal.Entry {
	entries := map[resource.Key]*journal.Entry{}
	for _, key := range due {
		if existing := n.Record.Entries[key]; existing != nil && !existing.Pending {
			entries[key] = new(*existing)
			entries[key].Pending = true
			entries[key].Due = true
		}
	}
	entries[begun] = new(*cmp.Or(n.Record.Entries[begun], &journal.Entry{}))
	entries[begun].Pending = true
	entries[begun].Due = false
	return entries
}

// Finish journals the resource as applied, or as gone.
func (s *Step) Finish() error {
	key := s.resource.Key()
	if s.removing {
		return s.node.Write(journal.Change{Entries: map[resource.Key]*journal.Entry{key: nil}})
	}
	entry := *s.entry()
	entry.Pending = false
	entry.Restarting = false
	entry.DisplacedBy = ""
	entry.Former = nil
	change := journal.Change{Entries: map[resource.Key]*journal.Entry{key: &entry}}
	if used, uses := s.resource.Image(); uses {
		image := *s.node.Record.Images[used.Digest]
		image.Used = true
		change.Images = map[digest.Digest]*journal.Image{used.Digest: &image}
	}
	return s.node.Write(change)
}

func (s *Step) entry() *journal.Entry { return s.node.Record.Entries[s.resource.Key()] }

func (s *Step) amend(edit func(*journal.Entry)) error { return s.node.Amend(s.resource.Key(), edit) }

// displace journals that this step is about to stop or overwrite something of each other
// resource that owns returns true for. The next apply or a revert then repairs that resource.
func (s *Step) displace(owns func(*journal.Entry) bool) error {
	own := s.resource.Key()
	release := s.node.Record.Current().ID
	displaced := map[resource.Key]*journal.Entry{}
	for key, existing := range s.node.Record.Entries {
		if key == own || !owns(existing) || existing.Pending && existing.DisplacedBy == release {
			continue
		}
		entry := *existing
		entry.DisplacedBy = release
		if !entry.Pending {
			entry.Pending = true
			entry.Due = true
		}
		displaced[key] = &entry
	}
	if len(displaced) == 0 {
		return nil
	}
	return s.node.Write(journal.Change{Entries: displaced})
}
