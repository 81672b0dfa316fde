package change

import (
	"os"
	"path/filepath"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// hostsFolder has a hosts file for each container.
const hostsFolder = "hosts"

func readHosts(path string) (machine.Hosts, error) {
	file, err := host.ReadHosts(path)
	return file.Hosts, err
}

func (n *Node) nodeHostsPath() string { return n.Host.Real(string(resource.HostsPath)) }

func (n *Node) containerHostsPath(name string) string {
	return filepath.Join(n.Folder, hostsFolder, name)
}

// NodeHosts implements machine.Reader.
func (n *Node) NodeHosts() (machine.Hosts, error) { return readHosts(n.nodeHostsPath()) }

// MachineHosts implements machine.Reader.
func (*Node) MachineHosts() (machine.Hosts, error) { return readHosts(string(resource.HostsPath)) }

// ContainerHosts implements machine.Reader.
func (n *Node) ContainerHosts(name string) (machine.Hosts, error) {
	return readHosts(n.containerHostsFile(name))
}

// WatchContainerHosts implements machine.Reader.
func (n *Node) WatchContainerHosts(names []string) (machine.ReadWatch, error) {
	var paths []string
	for _, name := range names {
		paths = append(paths, n.containerHostsFile(name))
	}
	watch, err := host.WatchReads(paths)
	if err != nil {
		return nil, err
	}
	return watch, nil
}

// KeptHostsFile returns the real path of the hosts file that Outfit keeps for a container, or "" if it keeps none.
func (n *Node) KeptHostsFile(name string) string {
	if info, err := os.Stat(n.containerHostsPath(name)); err != nil || info.IsDir() {
		return ""
	}
	return n.containerHostsPath(name)
}

// SetNodeHosts implements machine.Writer. It claims the file only if it has to make it: others
// write there too, so a backup of an existing one must never be put back.
func (s *Step) SetNodeHosts(block string) error {
	file, err := host.ReadHosts(s.node.nodeHostsPath())
	if err != nil {
		return err
	}
	if !file.Exists {
		if err := s.occupy(resource.HostsPath); err != nil {
			return err
		}
	}
	return file.Replace(block)
}

// WriteContainerHosts implements machine.Writer.
func (s *Step) WriteContainerHosts(name string, hosts machine.Hosts) (string, error) {
	path := s.node.containerHostsPath(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	// An engine that found the file missing has made a folder in its place.
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		_ = os.Remove(path) // writing reports it
	}
	return path, host.Hosts{Path: s.node.containerHostsFile(name), Hosts: hosts}.Overwrite(hosts.Block)
}

// RemoveContainerHosts implements machine.Writer.
func (s *Step) RemoveContainerHosts(name string) error {
	if err := s.node.unguardHosts(name); err != nil {
		return err
	}
	return unlessMissing(os.Remove(s.node.containerHostsPath(name)))
}
