package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

const hostsPath resource.Path = "/etc/hosts"

const (
	hostsFolder = "hosts"

	// engineHosts is what an engine would have given a container.
	engineHosts = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\nfe00::0 ip6-localnet\nff00::0 ip6-mcastprefix\nff02::1 ip6-allnodes\nff02::2 ip6-allrouters\n"
)

// names keeps a block in the machine's hosts file, and in one for each container. Those are
// rewritten in place, so that new names restart nothing.
type names struct{ *resource.Names }

func (n *node) containerHosts(id string) string {
	return filepath.Join(n.folder, hostsFolder, n.containerName(id))
}

// takesNames leaves out a container with no network, or with a hosts file of its own.
func takesNames(c resource.Container) bool {
	return c.Network != "none" && !slices.ContainsFunc(c.Volumes, func(v resource.Volume) bool { return hostsPath.Within(resource.Path(v.Target)) })
}

// forContainers gives the node's own name an address that a bridged container can dial.
func (s names) forContainers() string {
	if s.Direct == "" {
		return s.Hosts
	}
	var lines []string
	for line := range strings.Lines(s.Hosts) {
		if address, name, _ := strings.Cut(strings.TrimSpace(line), " "); name == s.Direct {
			line = fmt.Sprintf("%s %s\n", host.Reachable(resource.ParseIP(address)), name)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "")
}

// containerBlocks returns what the hosts file of each container that the node has should hold, by its path.
func (s names) containerBlocks(n *node) map[string]string {
	blocks, bridged := map[string]string{}, s.forContainers()
	for _, entry := range n.record.Entries {
		c, isContainer := entry.Resource.Body.(*resource.Container)
		if !isContainer {
			continue
		}
		if blocks[n.containerHosts(entry.Resource.ID)] = bridged; c.Network == "host" {
			blocks[n.containerHosts(entry.Resource.ID)] = s.Hosts
		}
	}
	return blocks
}

func (s names) observe(_ context.Context, n *node) (plan.Observation, error) {
	machine, err := host.ReadHosts(n.host.Real(string(hostsPath)))
	if err != nil {
		return plan.Observation{}, err
	}
	observation := plan.Observation{Text: &machine.Block}
	if machine.Block != s.Hosts {
		observation.Differences = []string{"the names in " + string(hostsPath) + " differ"}
	}
	for path, block := range s.containerBlocks(n) {
		if own, err := host.ReadHosts(path); err == nil && own.Exists && own.Block != block {
			observation.Differences = append(observation.Differences, "the names in the container "+filepath.Base(path)+" differ")
		}
	}
	slices.Sort(observation.Differences)
	return observation, nil
}

func (s names) apply(_ context.Context, w *work, _ plan.Step) error {
	machine, err := host.ReadHosts(w.host.Real(string(hostsPath)))
	if err == nil && !machine.Exists {
		err = w.occupy(hostsPath)
	}
	if err == nil {
		err = machine.Replace(s.Hosts)
	}
	for path, block := range s.containerBlocks(w.node) {
		if own, readErr := host.ReadHosts(path); err == nil && own.Exists {
			err = errors.Join(readErr, own.Overwrite(block))
		}
	}
	return err
}

func (s names) remove(_ context.Context, w *work) error {
	machine, err := host.ReadHosts(w.host.Real(string(hostsPath)))
	if err == nil && machine.Exists {
		err = machine.Replace("")
	}
	if err != nil || w.record.Claims[hostsPath] == nil {
		return err
	} else if machine.Rest != "" { // others have written to the file that Outfit made
		return w.forget(map[resource.Path]*journal.Claim{hostsPath: nil})
	}
	return w.release("", hostsPath)
}

// giveNames writes a container's hosts file, with the names that its engine would have given it, and mounts that.
func (w *work) giveNames(id string, spec *engine.Spec) error {
	place := slices.IndexFunc(w.Declaration.Resources, func(r resource.Resource) bool { return r.ID == resource.NamesID })
	if place < 0 || !takesNames(spec.Container) {
		return nil
	}
	declared, _ := w.Declaration.Resources[place].Body.(*resource.Names) // no other has that id
	machine, err := host.ReadHosts(string(hostsPath))
	if err != nil {
		return err
	}
	own, block := host.Hosts{Path: w.containerHosts(id)}, names{declared}.forContainers()
	for _, extra := range spec.Hosts {
		name, address, _ := strings.Cut(string(extra), ":")
		own.Rest += address + " " + name + "\n"
	}
	switch {
	case spec.Network == "host":
		own.Rest, block = own.Rest+machine.Rest, declared.Hosts
	case w.engine.Name == engine.Podman:
		own.Rest += engineHosts + fmt.Sprintf("%s host.containers.internal host.docker.internal\n", host.Reachable(resource.ParseIP("127.0.0.1"))) + machine.Rest
	default:
		own.Rest += engineHosts
	}
	spec.Hosts, spec.Volumes = nil, append(spec.Volumes, resource.Volume{Source: own.Path, Target: resource.Location(hostsPath), Options: "z"})
	if err := os.MkdirAll(filepath.Dir(own.Path), 0o700); err != nil {
		return err
	}
	// An engine that found the file missing has made a folder in its place.
	if info, err := os.Lstat(own.Path); err == nil && info.IsDir() {
		_ = os.Remove(own.Path) // writing reports it
	}
	return own.Overwrite(block)
}

func (w *work) dropNames(id string) error {
	if err := os.Remove(w.containerHosts(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
