package machine

import (
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
)

// FileReader looks at a node's files.
type FileReader interface {
	// Lstat returns what is at p, without following a link there.
	Lstat(p resource.Path) (Found, error)
	// StatFolder is Lstat, but a link to a folder counts as that folder.
	StatFolder(p resource.Path) (Found, error)
	// Read hands the content of the regular file at p to use. It leaves out the lines that Outfit keeps
	// in one of the machine's own files, such as /etc/hosts, and Writer.WriteFile keeps those lines.
	Read(p resource.Path, use func(io.Reader) error) error
	// IsAsWritten reports whether p is a file with just the content that Outfit gave it.
	IsAsWritten(p resource.Path) (bool, error)
	// Access fails unless the agent may use a path in that mode.
	Access(p resource.Location, mode resource.AccessMode) error
	// WillBeFreed reports whether what LookFor found in the way is Outfit's own, from a resource
	// of another type that the same apply removes first.
	WillBeFreed(p resource.Path, folder bool, found Found) bool
	// LookupOwner resolves names on the node. What isn't stated comes from fallback.
	LookupOwner(stated resource.Ownership, fallback Owner) (Owner, error)
}

// FileWriter changes a node's files. Before it first changes a path it claims the path: it backs
// up what is there, and journals that. It makes missing parent folders in the same way.
// Before it overwrites or removes a file that something else has changed since, it saves a copy.
type FileWriter interface {
	WriteFile(p resource.Path, content io.Reader, mode resource.Mode, owner Owner) error
	WriteLink(p resource.Path, target string) error
	// MakeFolder leaves a folder that is there as it is, and unclaimed.
	MakeFolder(p resource.Path, mode resource.Mode, owner Owner) error
	// SetFolder changes the folder at the resource's own path. A nil mode is kept.
	SetFolder(mode *resource.Mode, owner Owner) error
	// SetFile changes the file at the resource's own path in place, so a program that has it open goes on writing to it.
	SetFile(mode resource.Mode, owner Owner) error
	// RevertFolder undoes SetFolder if the release that called it is being reverted.
	RevertFolder() error
	// Place journals all the paths that the resource holds from now on, releases those that it
	// held before and no longer does, makes the folders, and claims the rest.
	Place(map[resource.Path]Placed) error
	// Restore puts back what was at each path, unless another resource needs the path.
	Restore(paths ...resource.Path) error
	// Disown leaves a path as it is, and saves a copy of a file that was there before.
	Disown(p resource.Path) error
}

// Placed is what a path should hold.
type Placed struct {
	Kind   Kind          `json:"kind"`
	Mode   resource.Mode `json:"mode"`
	Digest digest.Digest `json:"digest,omitempty"`
	Target string        `json:"target,omitempty"`
}

// LookFor returns what is at p. It fails if a folder, or else a file or link, can't take
// that place without losing what is there.
func LookFor(node Reader, p resource.Path, folder bool) (Found, error) {
	look := node.Lstat
	replaceable := []Kind{Nothing, File, Link}
	if folder {
		look = node.StatFolder
		replaceable = []Kind{Nothing, Folder}
	}
	found, err := look(p)
	if err == nil && !slices.Contains(replaceable, found.Kind) {
		err = fmt.Errorf("%s is a %s, which Outfit won't replace; move it away", node.Root().Real(string(p)), found.Kind)
	}
	return found, err
}

// Kind is what is at a path.
type Kind string

// The kinds.
const (
	Nothing Kind = "nothing"
	File    Kind = "file"
	Folder  Kind = "folder"
	Link    Kind = "link"
	Special Kind = "special file"
)

// Found is what is at a path, without following a link there.
type Found struct {
	Kind Kind          `json:"kind"`
	Mode resource.Mode `json:"mode,omitempty"`
	Owner
	Target string `json:"target,omitempty"`
}

// Owner is a user and a group by number. -1 leaves either as it is.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// Unchanged is the Owner that changes nothing.
var Unchanged = Owner{-1, -1}
