// Package treecopy copies a folder that is in use to another machine, in passes. The first pass sends all of it,
// and each later one only the blocks that have changed. A pass over a folder that is at rest leaves an exact copy.
package treecopy

import (
	"errors"
	"os"
	"time"

	"github.com/pkg/xattr"
)

const (
	blockSize = 128 << 10
	// batchSize bounds what either end holds of the files' content.
	batchSize = 4 << 20
)

// Tree is a folder, or with Only one file in it.
type Tree struct {
	// Folder is a real path.
	Folder string
	Only   string
	// Skip takes a real path. Such a file is neither sent nor removed.
	Skip func(path string) bool
}

type action int

const (
	// remove deletes what is at the path, with all below it.
	remove action = iota + 1
	makeFolder
	makeFile
	makeSymlink
	makeHardLink
	// makeSpecial is for a pipe or a device.
	makeSpecial
	write
	// finish sets a file's length, and the attributes of anything.
	finish
)

// change is one thing to do to the copy. A batch is a list of them, in gob.
type change struct {
	Action action
	Path   string
	// Target is that of a link.
	Target string
	Offset int64
	Data   []byte
	Attributes
}

// Attributes are all that an entry has beside its content.
type Attributes struct {
	// Mode has the type too, as stat gives it.
	Mode     uint32
	UID, GID int
	Size     int64
	Device   uint64
	Modified time.Time
	Xattrs   map[string][]byte
}

// isLocal reports whether an attribute belongs to one machine's policy or to one inode, and so isn't copied.
func isLocal(name string) bool { return name == "security.selinux" || name == "security.evm" }

func readXattrs(file *os.File) (map[string][]byte, error) {
	names, err := xattr.FList(file)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	values := map[string][]byte{}
	for _, name := range names {
		if isLocal(name) {
			continue
		}
		if values[name], err = xattr.FGet(file, name); err != nil {
			return nil, err
		}
	}
	return values, nil
}
