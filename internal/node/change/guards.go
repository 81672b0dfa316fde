package change

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	// guardsFolder has a link for each container that opens ports. The link leads to
	// machine.FilterLoadedPath if the container relies on the filter, and otherwise to unguardedFolder.
	guardsFolder    = resource.StateFolder + "/guards"
	unguardedFolder = resource.StateFolder + "/unguarded"
)

func guardPath(name string) resource.Path { return guardsFolder + "/" + resource.Path(name) }

func (n *Node) real(p resource.Path) string { return n.Host.Real(string(p)) }

func (n *Node) isGuarded(name string) bool {
	target, _ := os.Readlink(n.real(guardPath(name))) // there may be no link
	return target == n.real(machine.FilterLoadedPath)
}

func (n *Node) guardNames() ([]string, error) {
	names, err := n.Host.List(guardsFolder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// Guards implements machine.Reader.
func (n *Node) Guards() (machine.Guards, error) {
	names, err := n.guardNames()
	_, loadedErr := os.Stat(n.real(machine.FilterLoadedPath))
	config, _ := os.ReadFile(n.real(machine.NftablesConfig)) // one that can't be read flushes nothing
	return machine.Guards{
		Loaded:     loadedErr == nil,
		Containers: slices.DeleteFunc(names, func(name string) bool { return !n.isGuarded(name) }),
		Flushable:  host.FlushesFilter(string(config)) && n.canWrite(machine.NftablesConfig),
	}, err
}

func (n *Node) canWrite(p resource.Path) bool {
	return n.Access(resource.Location(p), resource.Write) == nil
}

// HasAddress implements machine.Reader.
func (*Node) HasAddress(address netip.Addr) bool { return host.HasAddress(address) }

// SetGuards implements machine.Writer.
func (s *Step) SetGuards(containers []string) error {
	if err := os.MkdirAll(s.node.real(machine.FilterLoadedPath), 0o755); err != nil { //nolint:gosec // it is empty
		return err
	}
	if err := s.node.guardOnly(containers); err != nil {
		return err
	}
	return s.node.editNftablesConfig(host.WithFilterInclude)
}

// DropGuards implements machine.Writer. FilterLoadedPath stays until the next boot, since running containers have it mounted.
func (s *Step) DropGuards() error {
	return errors.Join(s.node.guardOnly(nil), s.node.editNftablesConfig(host.WithoutFilterInclude))
}

func (n *Node) guardOnly(containers []string) error {
	present, err := n.guardNames()
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(containers, present) {
		switch wanted := slices.Contains(containers, name); {
		case wanted == n.isGuarded(name):
		case wanted:
			err = n.guard(name)
		default:
			err = n.unguard(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// guard goes by the hosts file too, since a container that is there already may mount no guard.
func (n *Node) guard(name string) error {
	if err := n.guardHosts(name); err != nil {
		return err
	}
	return n.linkGuard(name, machine.FilterLoadedPath)
}

func (n *Node) unguard(name string) error {
	if err := n.unguardHosts(name); err != nil {
		return err
	}
	owns := func(entry *journal.Entry) bool { return n.Root().ContainerName(entry.Resource.ID) == name }
	if slices.ContainsFunc(n.Record.Ordered(), owns) {
		return n.linkGuard(name, unguardedFolder)
	}
	_, err := n.Host.Remove(guardPath(name))
	return err
}

func (n *Node) linkGuard(name string, target resource.Path) error {
	for _, folder := range []resource.Path{guardsFolder, unguardedFolder} {
		if err := os.MkdirAll(n.real(folder), 0o755); err != nil { //nolint:gosec // any user of a container may list it
			return err
		}
	}
	return n.Host.WriteLink(guardPath(name), n.real(target), machine.Unchanged)
}

// ContainerGuard implements machine.Writer.
func (s *Step) ContainerGuard(name string) (string, error) {
	path := s.node.real(guardPath(name))
	if s.node.isGuarded(name) {
		return path, nil
	}
	return path, s.node.linkGuard(name, unguardedFolder)
}

// RemoveContainerGuard implements machine.Writer.
func (s *Step) RemoveContainerGuard(name string) error {
	if s.node.isGuarded(name) {
		return nil
	}
	_, err := s.node.Host.Remove(guardPath(name))
	return err
}

// editNftablesConfig leaves a file that is missing, or on a read-only disk.
func (n *Node) editNftablesConfig(edit func(string) string) error {
	if !n.canWrite(machine.NftablesConfig) {
		return nil
	}
	path := n.real(machine.NftablesConfig)
	text, err := os.ReadFile(path)
	if err != nil || edit(string(text)) == string(text) {
		return err
	}
	return host.ReplaceText(path, edit(string(text)))
}

// SetMachineAddress implements machine.Writer.
func (s *Step) SetMachineAddress(ctx context.Context, present bool) error {
	if present == s.HasAddress(resource.MachineAddress) {
		return nil
	}
	verb := "delete"
	if present {
		verb = "replace"
	}
	var output tail.Buffer
	return output.Explain(s.node.Host.Run(ctx, host.Command{Args: machine.AddressCommand(verb)}, &output))
}
