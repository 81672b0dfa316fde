// Package host acts on the machine that the agent runs on: its files, accounts,
// processes and systemd.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const maxLinkHops = 40

// Host is the machine, or the part of it under Root.
type Host struct {
	// Root is empty for the whole machine.
	Root string
}

// Real returns where a node's path is on the machine.
func (h Host) Real(p string) string { return machine.Root(h.Root).Real(p) }

// Identity tells machines apart, even clones of one disk.
func (h Host) Identity() string {
	// Any part may be missing.
	name, _ := os.Hostname()
	machineID, _ := os.ReadFile("/etc/machine-id")
	boot, _ := bootID()
	root, _ := filepath.EvalSymlinks(h.Real("/"))
	parts := []string{name, string(machineID), boot, cmp.Or(root, h.Root)}
	return digest.FromString(strings.Join(parts, "\x00")).Encoded()
}

// inParent calls use with the folder that holds p, and p's name in it.
func (h Host) inParent(p resource.Path, use func(folder *os.Root, name string) error) error {
	folder, _, err := h.openFolder(string(p.Parent()), new(int))
	if err == nil {
		defer folder.Close()
		err = use(folder, path.Base(string(p)))
	}
	if err == nil {
		return nil
	}
	// The names in os.Root's errors are relative, or temporary.
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("%s: %w", h.Real(string(p)), err)
}

// openFolder walks to a folder one open handle at a time, and returns it with its path
// free of links. Outfit runs as root, so a user who owns a folder on the way must not be
// able to steer a write with a link: a user's link is followed only to a folder that the user owns.
func (h Host) openFolder(p string, hops *int) (*os.Root, string, error) {
	folder, err := os.OpenRoot(h.Real("/"))
	reached := "/"
	for name := range strings.FieldsFuncSeq(p, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := folder
		folder, reached, err = h.enter(parent, reached, name, hops)
		_ = parent.Close() // only read from
	}
	return folder, reached, err
}

func (h Host) enter(parent *os.Root, at, name string, hops *int) (*os.Root, string, error) {
	seen, err := parent.Lstat(name)
	switch {
	case err != nil:
		return nil, "", err
	case seen.Mode()&fs.ModeSymlink != 0:
		return h.follow(parent, at, name, ownerOf(seen).UID, hops)
	case !seen.IsDir():
		return nil, "", syscall.ENOTDIR
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return nil, "", err
	}
	if opened, err := folder.Stat("."); err != nil || !os.SameFile(seen, opened) {
		return nil, "", errors.Join(fmt.Errorf("%s was replaced while it was being opened", path.Join(at, name)), folder.Close())
	}
	return folder, path.Join(at, name), nil
}

func (h Host) follow(parent *os.Root, at, name string, linkOwner int, hops *int) (*os.Root, string, error) {
	*hops++
	if *hops > maxLinkHops {
		return nil, "", syscall.ELOOP
	}
	target, err := parent.Readlink(name)
	if err != nil {
		return nil, "", err
	}
	if !path.IsAbs(target) {
		target = path.Join(h.Real(at), target)
	}
	inside, isInside := strings.CutPrefix(path.Clean(target)+"/", h.Root+"/")
	if !isInside {
		return nil, "", fmt.Errorf("the link %s leads out of the node's root", path.Join(at, name))
	}
	folder, reached, err := h.openFolder(inside, hops)
	if err != nil || linkOwner == 0 || linkOwner == os.Geteuid() {
		return folder, reached, err
	}
	if info, err := folder.Stat("."); err != nil || ownerOf(info).UID != linkOwner {
		return nil, "", errors.Join(fmt.Errorf("the link %s belongs to user %d and leads to a folder that doesn't, so it isn't followed",
			path.Join(at, name), linkOwner), folder.Close())
	}
	return folder, reached, nil
}
