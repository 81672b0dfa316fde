package handlers

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// pins lead a resource's name to some of its containers, by lines in the hosts files of its module's other containers.
// The engine's DNS won't do for a swap: it names a container before that is ready, and until it has stopped.
type pins struct {
	// names are the resource's, as a line of a hosts file has them, and siblings those of the containers that may dial it.
	names    string
	siblings []string
	// to are the containers that the name leads to. With none, the engine's DNS answers.
	to []string
	// changed is when a sibling's file last did.
	changed time.Time
}

func pinsOf(node machine.Reader, r resource.Resource) pins {
	_, alias := resource.SplitID(r.ID)
	p := pins{names: alias + " " + node.Root().ContainerName(r.ID)}
	overrides := func(extra resource.Host) bool { return strings.HasPrefix(string(extra), alias+":") }
	for _, entry := range node.Entries() {
		other := entry.Resource
		sibling, isContainer := other.Body.(*resource.Container)
		if isContainer && other.Module() == r.Module() && other.ID != r.ID && sibling.Network == "" && !slices.ContainsFunc(sibling.Hosts, overrides) {
			p.siblings = append(p.siblings, node.Root().ContainerName(other.ID))
		}
	}
	return p
}

// avoid reports whether the name is pinned, and to other containers than this one.
func (p *pins) avoid(name string) bool { return len(p.to) > 0 && !slices.Contains(p.to, name) }

// set pins the name to some containers, or with none unpins it.
func (p *pins) set(node machine.Writer, to map[string]netip.Addr) error {
	p.to = slices.Sorted(maps.Keys(to))
	ending := " " + p.names + " " + machine.PinComment + "\n"
	var lines strings.Builder
	for _, name := range p.to {
		if address := to[name]; address.IsValid() {
			fmt.Fprint(&lines, address, ending)
		}
	}
	for _, sibling := range p.siblings {
		hosts, _ := node.ContainerHosts(sibling) // one that can't be read is written when its container is next made
		others := slices.DeleteFunc(slices.Collect(strings.Lines(hosts.Rest)), func(line string) bool { return strings.HasSuffix(line, ending) })
		rest := strings.Join(others, "") + lines.String()
		if !hosts.Exists || rest == hosts.Rest {
			continue
		}
		hosts.Rest = rest
		if _, err := node.WriteContainerHosts(sibling, hosts); err != nil {
			return err
		}
		p.changed = time.Now()
	}
	return nil
}
