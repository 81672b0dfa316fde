package host

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/pkg/xattr"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	aclName          = "system.posix_acl_access"
	capabilitiesName = "security.capability"
	// The kernel ties these to one content, and to one inode.
	contentHashName = "security.ima"
	inodeHashName   = "security.evm"
)

// Xattrs are a file's extended attributes, among them its ACL, capabilities and SELinux label.
// nil means that they aren't known, and an empty map that there are none.
type Xattrs map[string][]byte

// ForNewContent returns those that hold for a file whatever it contains.
func (x Xattrs) ForNewContent() Xattrs {
	kept := maps.Clone(x)
	delete(kept, contentHashName)
	return kept
}

// WithoutGrants leaves out those that give rights beyond the file's mode.
func (x Xattrs) WithoutGrants() Xattrs {
	kept := maps.Clone(x)
	maps.DeleteFunc(kept, func(name string, _ []byte) bool {
		return name == capabilitiesName || strings.HasPrefix(name, "system.")
	})
	if len(kept) == 0 {
		return nil
	}
	return kept
}

// Xattrs returns those of what is at p. It follows a link only to a folder, and only if asked to.
func (h Host) Xattrs(p resource.Path, followToFolder bool) (Xattrs, error) {
	if followToFolder {
		p += "/."
	}
	found := Xattrs{}
	err := h.inParent(p, func(folder *os.Root, name string) error {
		if followToFolder {
			name = "."
		}
		info, err := folder.Lstat(name)
		if err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			return readXattrs(found, h.Real(string(p)), xattr.LList, xattr.LGet)
		}
		file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return readXattrs(found, file, xattr.FList, xattr.FGet)
	})
	if errors.Is(err, fs.ErrNotExist) || isBeyondReach(err) {
		return found, nil
	}
	return found, err
}

func readXattrs[T string | *os.File](into Xattrs, of T, list func(T) ([]string, error), get func(T, string) ([]byte, error)) error {
	names, err := list(of)
	if err != nil {
		return err
	}
	for _, name := range names {
		value, err := get(of, name)
		if err != nil && !errors.Is(err, xattr.ENOATTR) {
			return err
		}
		if err == nil && name != inodeHashName {
			into[name] = value
		}
	}
	return nil
}

// isBeyondReach reports whether the file system has no such attributes, or they are only for root.
func isBeyondReach(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) && !CanChangeOwners()
}

// setXattrs comes after a change of owner, which clears capabilities. The ACL is last, since it may forbid the rest.
func setXattrs(file *os.File, wanted Xattrs) error {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if name == aclName {
			continue
		}
		if err := setXattr(file, name, wanted[name]); err != nil {
			return err
		}
	}
	if acl := wanted[aclName]; acl != nil {
		return setXattr(file, aclName, acl)
	}
	return nil
}

func setXattr(file *os.File, name string, value []byte) error {
	if present, err := xattr.FGet(file, name); err == nil && bytes.Equal(present, value) {
		return nil
	}
	if err := xattr.FSet(file, name, value); err != nil && !isBeyondReach(err) {
		return fmt.Errorf("its extended attribute %s can't be set: %v", name, err) //nolint:errorlint // inParent would keep only the number
	}
	return nil
}

// setFileXattrs is setXattrs for a new file, which may have got an ACL from its folder.
// Until the mode is set, the ACL lets in only the file's owner.
func setFileXattrs(file *os.File, wanted Xattrs) error {
	if wanted == nil {
		return nil
	}
	_ = xattr.FRemove(file, aclName) // there is seldom one
	closed := maps.Clone(wanted)
	if acl := wanted[aclName]; acl != nil {
		closed[aclName] = ownerOnly(acl)
	}
	return setXattrs(file, closed)
}

// ownerOnly clears an ACL's mask and the rights of others, which a later chmod sets from the mode.
func ownerOnly(acl []byte) []byte {
	const (
		headerSize = 4
		entrySize  = 8
		maskTag    = 0x10
		othersTag  = 0x20
	)
	acl = slices.Clone(acl)
	for at := headerSize; at+entrySize <= len(acl); at += entrySize {
		if tag := binary.LittleEndian.Uint16(acl[at:]); tag == maskTag || tag == othersTag {
			binary.LittleEndian.PutUint16(acl[at+2:], 0)
		}
	}
	return acl
}

// AddFolderXattrs gives some to the folder at p, or to the one that a link there leads to. It keeps any others.
func (h Host) AddFolderXattrs(p resource.Path, wanted Xattrs) error {
	if len(wanted) == 0 {
		return nil
	}
	return h.inParent(p+"/.", func(parent *os.Root, _ string) error {
		folder, err := parent.Open(".")
		if err != nil {
			return err
		}
		return errors.Join(setXattrs(folder, wanted), folder.Sync(), folder.Close())
	})
}

// AddLinkXattrs gives some to the link at p itself.
func (h Host) AddLinkXattrs(p resource.Path, wanted Xattrs) error {
	for name, value := range wanted.WithoutGrants() {
		if err := xattr.LSet(h.Real(string(p)), name, value); err != nil && !isBeyondReach(err) {
			return err
		}
	}
	return nil
}

// FileMetadata is all that a file has beside its content.
type FileMetadata struct {
	Mode   resource.Mode
	Owner  machine.Owner
	Xattrs Xattrs
}

func (m FileMetadata) applyTo(file *os.File) error {
	if m.Owner != machine.Unchanged {
		if err := file.Chown(m.Owner.UID, m.Owner.GID); err != nil {
			return err
		}
	}
	if err := setFileXattrs(file, m.Xattrs); err != nil {
		return err
	}
	return setAttributes(file, &m.Mode, machine.Unchanged)
}
