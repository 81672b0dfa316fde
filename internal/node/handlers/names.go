package handlers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() { register(func(body *resource.Names, _ resource.Resource) Handler { return names{body} }) }

// engineHosts is what an engine would have given a container.
const engineHosts = `127.0.0.1 localhost
::1 localhost ip6-localhost ip6-loopback
fe00::0 ip6-localnet
ff00::0 ip6-mcastprefix
ff02::1 ip6-allnodes
ff02::2 ip6-allrouters
`

// names keeps a block in the node's hosts file, and in one for each container. A container's is
// rewritten in place, so that new names restart nothing.
type names struct{ *resource.Names }

// bridgedBlock gives the node's own name an address that a bridged container can dial.
func (s names) bridgedBlock(node machine.Reader) string {
	if s.Direct == "" {
		return s.Hosts
	}
	var block strings.Builder
	for line := range strings.Lines(s.Hosts) {
		if address, name, _ := strings.Cut(strings.TrimSpace(line), " "); name == s.Direct {
			line = fmt.Sprintf("%s %s\n", node.BridgeAddress(resource.ParseIP(address)), name)
		}
		block.WriteString(line)
	}
	return block.String()
}

// containerBlocks returns the block for each of the node's containers, by the container's name.
func (s names) containerBlocks(node machine.Reader) map[string]string {
	blocks := map[string]string{}
	bridged := s.bridgedBlock(node)
	for _, entry := range node.Entries() {
		c, isContainer := entry.Resource.Body.(*resource.Container)
		if !isContainer && !resource.Is[*resource.Job](entry.Resource) {
			continue
		}
		name := node.Root().ContainerName(entry.Resource.ID)
		blocks[name] = bridged
		if isContainer && c.Network == resource.HostNetwork {
			blocks[name] = s.Hosts
		}
	}
	return blocks
}

func (s names) Observe(_ context.Context, node machine.Reader) (plan.Observation, error) {
	hosts, err := node.NodeHosts()
	if err != nil {
		return plan.Observation{}, err
	}
	observation := plan.Observation{Text: &hosts.Block}
	if hosts.Block != s.Hosts {
		observation.Differences = []string{"the names in " + string(resource.HostsPath) + " differ"}
	}
	for name, block := range s.containerBlocks(node) {
		if own, err := node.ContainerHosts(name); err == nil && own.Exists && own.Block != block {
			observation.Differences = append(observation.Differences, "the names in the container "+name+" differ")
		}
	}
	slices.Sort(observation.Differences)
	return observation, nil
}

func (s names) Apply(_ context.Context, node machine.Writer, _ plan.Step) error {
	if err := node.SetNodeHosts(s.Hosts); err != nil {
		return err
	}
	for name, block := range s.containerBlocks(node) {
		hosts, _ := node.ContainerHosts(name) // one that can't be read is written when its container is next made
		if !hosts.Exists {
			continue
		}
		hosts.Block = block
		if _, err := node.WriteContainerHosts(name, hosts); err != nil {
			return err
		}
	}
	return nil
}

func (s names) Remove(_ context.Context, node machine.Writer) error {
	hosts, err := node.NodeHosts()
	if err == nil && hosts.Exists {
		err = node.SetNodeHosts("")
	}
	switch {
	case err != nil || !node.Claimed(resource.HostsPath):
		return err
	case hosts.Rest != "": // others have written to the file that Outfit made
		return node.Disown(resource.HostsPath)
	default:
		return node.Restore(resource.HostsPath)
	}
}

// takesNames leaves out a container with no network, or with a hosts file of its own.
func takesNames(c resource.Container) bool {
	coversHosts := func(v resource.Volume) bool { return resource.HostsPath.Within(resource.Path(v.Target)) }
	return c.Network != resource.NoNetwork && !slices.ContainsFunc(c.Volumes, coversHosts)
}

func declaredNames(node machine.Runner) *resource.Names {
	for _, r := range node.Declaration().Resources {
		if body, isNames := r.Body.(*resource.Names); isNames {
			return body
		}
	}
	return nil
}

// mountHosts writes a container's hosts file, with the lines that its engine would have given it, and mounts that.
func mountHosts(ctx context.Context, node machine.Writer, spec *engine.Spec) error {
	declared := declaredNames(node)
	if declared == nil || !takesNames(spec.Container) {
		return nil
	}
	inherited, err := node.MachineHosts()
	if err != nil {
		return err
	}
	engineName, err := node.EngineName(ctx)
	if err != nil {
		return err
	}
	hosts := machine.Hosts{Block: names{declared}.bridgedBlock(node)}
	for _, extra := range spec.Hosts {
		name, address, _ := strings.Cut(string(extra), ":")
		hosts.Rest += address + " " + name + "\n"
	}
	switch {
	case spec.Network == resource.HostNetwork:
		hosts.Rest += inherited.Rest
		hosts.Block = declared.Hosts
	case engineName == engine.Podman:
		gateway := node.BridgeAddress(resource.ParseIP("127.0.0.1"))
		hosts.Rest += engineHosts + gateway.String() + " host.containers.internal host.docker.internal\n" + inherited.Rest
	default:
		hosts.Rest += engineHosts
	}
	source, err := node.WriteContainerHosts(spec.Name, hosts)
	if err != nil {
		return err
	}
	spec.Hosts = nil
	spec.Volumes = append(spec.Volumes, resource.Volume{Source: source, Target: resource.Location(resource.HostsPath), Options: "z"})
	return nil
}
