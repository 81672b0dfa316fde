package state

import (
	"cmp"

	"github.com/outfit/outfit/internal/project/spec"
)

// Replaced is what a supplied secret was before `outfit secret set`. It is kept until a node is given the new value.
type Replaced struct {
	// Value is zero if the secret had none.
	Value  Shared                     `json:"value,omitzero"`
	Copies map[spec.Name]ReplacedCopy `json:"copies,omitempty"`
}

// ReplacedCopy is a node's copy, and the key that it is sealed to.
type ReplacedCopy struct {
	Copy
	Key string `json:"key"`
}

// ToReplace returns what taking back a new value for a secret would return to: the last one that nodes were given.
func (s State) ToReplace(key string) *Replaced {
	if pending := s.Shared[key].Replaced; pending != nil {
		return pending
	}
	replaced := &Replaced{Value: s.Shared[key], Copies: map[spec.Name]ReplacedCopy{}}
	for name, node := range s.Nodes {
		if own, has := node.Copies[key]; has {
			replaced.Copies[name] = ReplacedCopy{Copy: own, Key: node.Keys.Age}
		}
	}
	return replaced
}

// TakeBack undoes a secret's pending value, in a state that Clone returned. It reports false if there is none.
func (s State) TakeBack(key string) bool {
	pending := s.Shared[key]
	if pending.Replaced == nil {
		return false
	}
	s.DropShared(key)
	before := pending.Replaced.Value
	if before.ID == "" && before.Changed.IsZero() {
		return true
	}
	before.Origin = cmp.Or(before.Origin, pending.Origin)
	before.FirstName = cmp.Or(before.FirstName, pending.FirstName)
	s.Shared[key] = before
	for name, own := range pending.Replaced.Copies {
		if node := s.Nodes[name]; node.Enrolled() && node.Keys.Age == own.Key {
			s.Edit(name, func(node *Node) { node.Copies[key] = own.Copy })
		}
	}
	return true
}

// NoteGiven records that a node is about to get its secrets' present values, which can then no longer be taken back.
func (s State) NoteGiven(name spec.Name) {
	given := map[string]bool{}
	for _, shared := range s.CopyFor(name).Shared {
		given[shared.ID] = true
	}
	for key, shared := range s.Shared { // a rename may have left one value under two names
		if given[shared.ID] {
			shared.Replaced = nil
			s.Shared[key] = shared
		}
	}
}
