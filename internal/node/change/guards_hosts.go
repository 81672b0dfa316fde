package change

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// A container that Outfit 0.1.0 made mounts no guard, and can't be given one while it runs. But it mounts
// its hosts file. So that file moves aside, and a link leads to it by way of machine.FilterLoadedPath.

const guardedHostsFolder = resource.StateFolder + "/" + hostsFolder + "/guarded"

func (n *Node) guardedHostsPath(name string) string {
	return filepath.Join(n.real(guardedHostsFolder), name)
}

// containerHostsFile returns the real path of the file itself, which is there even while its link leads nowhere.
func (n *Node) containerHostsFile(name string) string {
	if _, err := os.Lstat(n.guardedHostsPath(name)); err == nil {
		return n.guardedHostsPath(name)
	}
	return n.containerHostsPath(name)
}

// guardHosts renames the file, so that a running container keeps it.
func (n *Node) guardHosts(name string) error {
	file := n.containerHostsFile(name)
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return unlessMissing(err)
	}
	if err := os.MkdirAll(n.real(guardedHostsFolder), 0o700); err != nil {
		return err
	}
	if err := os.Rename(file, n.guardedHostsPath(name)); err != nil {
		return err
	}
	_ = os.Remove(n.containerHostsPath(name)) // after an interruption, an engine may have made a folder there
	target := n.real(machine.FilterLoadedPath) + "/../.." + string(guardedHostsFolder) + "/" + name
	return n.Host.WriteLink(guardedHostsFolder.Parent()+"/"+resource.Path(name), target, machine.Unchanged)
}

func (n *Node) unguardHosts(name string) error {
	return unlessMissing(os.Rename(n.guardedHostsPath(name), n.containerHostsPath(name)))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
