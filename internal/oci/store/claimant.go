package store

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// A tag has room for the longest project name and this much of its machines.
const (
	marksInTag = 4
	markLength = 6
)

// Claimant is a project, as its claims name it. A project is often copied without being renamed, but only one
// project can hold a machine. So claims under one name are one project's only if they have a machine in common.
type Claimant struct {
	name string
	// marks are short hashes of all its machines, sorted.
	marks []string
}

// NewClaimant returns the claimant for a project with these machines, which may be none.
func NewClaimant(name string, machines []string) Claimant {
	c := Claimant{name: name}
	for _, machine := range machines {
		c.marks = append(c.marks, digest.FromString(machine).Encoded()[:markLength])
	}
	slices.Sort(c.marks)
	c.marks = slices.Compact(c.marks)
	return c
}

// label ends the tags of its claims. The first marks stay the same when most nodes come or go.
func (c Claimant) label() string {
	if len(c.marks) == 0 {
		return c.name
	}
	return c.name + "_" + strings.Join(c.marks[:min(len(c.marks), marksInTag)], "")
}

// owns reports whether a label is this project's, perhaps from when it had other nodes too.
func (c Claimant) owns(label string) bool {
	name, marks, _ := strings.Cut(label, "_")
	if name != c.name {
		return false
	}
	for mark := range slices.Chunk([]byte(marks), markLength) {
		if _, found := slices.BinarySearch(c.marks, string(mark)); found {
			return true
		}
	}
	return marks == "" && len(c.marks) == 0
}

// describe names the project of a label that isn't this one's.
func (c Claimant) describe(label string) string {
	name, _, _ := strings.Cut(label, "_")
	if name == c.name {
		return name + " with other nodes"
	}
	return name
}
