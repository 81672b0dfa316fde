package handlers

import (
	"cmp"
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
	// ending follows the address on each line.
	ending string
	// siblings has the hosts file, as it is now, of each container that may dial the name.
	siblings map[string]machine.Hosts
	// to are the containers that the name leads to. With none, the engine's DNS answers.
	to []string
	// first and last are when a sibling's file changed.
	first, last time.Time
	// reads is nil unless it has been on the files since before they had any pin.
	reads machine.ReadWatch
}

func pinsOf(node machine.Reader, r resource.Resource) pins {
	_, alias := resource.SplitID(r.ID)
	p := pins{
		ending:   fmt.Sprintf(" %s %s %s\n", alias, node.Root().ContainerName(r.ID), machine.PinComment),
		siblings: map[string]machine.Hosts{},
	}
	overrides := func(extra resource.Host) bool { return strings.HasPrefix(string(extra), alias+":") }
	for _, entry := range node.Entries() {
		other := entry.Resource
		sibling, isContainer := other.Body.(*resource.Container)
		if !isContainer || other.Module() != r.Module() || other.ID == r.ID || sibling.Network != "" || slices.ContainsFunc(sibling.Hosts, overrides) {
			continue
		}
		name := node.Root().ContainerName(other.ID)
		if hosts, _ := node.ContainerHosts(name); hosts.Exists { // one that can't be read is written when its container is next made
			p.siblings[name] = hosts
		}
	}
	return p
}

// watch begins to notice whether the siblings read their files. Many, such as a database, never do.
func (p *pins) watch(node machine.Reader) (stop func()) {
	isPinned := func(hosts machine.Hosts) bool { return strings.Contains(hosts.Rest, p.ending) }
	if len(p.siblings) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(p.siblings)), isPinned) {
		return func() {}
	}
	reads, err := node.WatchContainerHosts(slices.Collect(maps.Keys(p.siblings)))
	if err != nil {
		return func() {} // they are then taken to have read them
	}
	p.reads = reads
	return func() { _ = reads.Close() } // nothing is lost with it
}

// unread reports whether no sibling can have seen a pin.
func (p *pins) unread() bool { return p.reads != nil && p.reads.Unread() }

// await returns once every sibling goes by the present pins, though it keeps for some time what it has read.
func (p *pins) await(kept time.Duration) {
	time.Sleep(time.Until(p.first.Add(kept)))
	if !p.unread() {
		time.Sleep(time.Until(p.last.Add(kept)))
	}
}

// avoid reports whether the name is pinned, and to other containers than this one.
func (p *pins) avoid(name string) bool { return len(p.to) > 0 && !slices.Contains(p.to, name) }

// set pins the name to some containers, or with none unpins it.
func (p *pins) set(node machine.Writer, to map[string]netip.Addr) error {
	p.to = slices.Sorted(maps.Keys(to))
	var lines strings.Builder
	for _, name := range p.to {
		if address := to[name]; address.IsValid() {
			fmt.Fprint(&lines, address, p.ending)
		}
	}
	isPin := func(line string) bool { return strings.HasSuffix(line, p.ending) }
	for sibling, hosts := range p.siblings {
		others := slices.DeleteFunc(slices.Collect(strings.Lines(hosts.Rest)), isPin)
		rest := strings.Join(others, "") + lines.String()
		if rest == hosts.Rest {
			continue
		}
		hosts.Rest = rest
		p.siblings[sibling] = hosts
		if _, err := node.WriteContainerHosts(sibling, hosts); err != nil {
			return err
		}
		p.last = time.Now()
		p.first = cmp.Or(p.first, p.last)
	}
	return nil
}
