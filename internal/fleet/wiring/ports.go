package wiring

import (
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// A port that must move goes here: below Kubernetes's node ports and the kernel's own choices.
const firstSpare, spares = 20000, 10000

// Choice is how a listen's port was chosen.
type Choice string

// The choices. A port of the first three kinds is never moved.
const (
	// ByHand is published as MACHINE:CONTAINER, or opened by a generator.
	ByHand Choice = "written"
	// Fixed is in the node's `ports`.
	Fixed Choice = "fixed"
	// Public is open to anywhere, so its number is known outside.
	Public Choice = "public"
	Own    Choice = "own"
	Moved  Choice = "moved"
)

// Claim is a listen that needs a port of the machine.
type Claim struct {
	Module spec.Name
	Listen resource.Socket
	At     yamldoc.Position
	// Published means that a container engine binds the port, so nothing else may have it.
	Published bool
	// InContainer means that its module has one, and so binds the port even on a node with a root.
	InContainer bool
	// Number and Choice are set by the caller if the port can't move, and AssignPorts fills in the rest.
	Number uint16
	Choice Choice
}

// Machine returns the machine's port.
func (c *Claim) Machine() resource.Socket {
	return resource.Socket{Number: c.Number, Protocol: c.Listen.Protocol}
}

// Machine is what is known of one node's ports.
type Machine struct {
	Node spec.Name
	// Reserved are published by hand, and by which module.
	Reserved map[resource.Socket]spec.Name
	// Busy are held by something other than Outfit's containers.
	Busy []resource.Socket
	// Neighbours are those of all the nodes on the same machine.
	Neighbours map[resource.Socket]bool
	Earlier    map[spec.Name]map[resource.Socket]uint16
}

// AssignPorts gives each claim the port that it must have, else the one that it had, else
// its own, else a spare that depends only on its name.
func (m Machine) AssignPorts(claims []*Claim, faults *yamldoc.Faults) {
	taken := map[resource.Socket]spec.Name{}
	for _, c := range claims {
		if c.Choice != "" {
			m.pin(c, taken, faults)
		}
	}
	for socket, module := range m.Reserved {
		taken[socket] = module
	}
	give := func(c *Claim, number uint16, evenIfBusy bool) {
		socket := resource.Socket{Number: number, Protocol: c.Listen.Protocol}
		if c.Choice != "" || number == 0 || taken[socket] != "" || !evenIfBusy && m.isBusy(c, socket) {
			return
		}
		taken[socket] = c.Module
		c.Number = number
		c.Choice = Moved
		if number == c.Listen.Number {
			c.Choice = Own
		}
	}
	for _, c := range claims {
		give(c, m.Earlier[c.Module][c.Listen], true)
	}
	for _, c := range claims {
		give(c, c.Listen.Number, false)
	}
	for _, c := range claims {
		for try, start := 0, spareOffset(c); c.Choice == "" && try < spares; try++ {
			give(c, uint16(firstSpare+(start+try)%spares), false)
		}
		if c.Choice == "" {
			faults.Addf(c.At, "node %s has no port left for %s; fix one under the node's ports", m.Node, c.Module)
		}
	}
}

func (m Machine) isBusy(c *Claim, socket resource.Socket) bool {
	return c.Published && slices.Contains(m.Busy, socket) || c.InContainer && m.Neighbours[socket]
}

// spareOffset leaves the protocol out, so that one number for TCP and UDP moves as one.
func spareOffset(c *Claim) int {
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, c.Module, c.Listen.Number)
	return int(hash.Sum32() % spares)
}

func (m Machine) pin(c *Claim, taken map[resource.Socket]spec.Name, faults *yamldoc.Faults) {
	holder := taken[c.Machine()]
	if by := m.Reserved[c.Machine()]; holder == "" && (by != c.Module || c.Choice != ByHand) {
		holder = by
	}
	taken[c.Machine()] = c.Module
	if holder == "" {
		return
	}
	why, way := "", "change one of them, or put the two on different nodes"
	if c.Choice == Public {
		why = ", and one that is open to anywhere is never moved"
		way = fmt.Sprintf("give it another with ports: {%s: {%s: NUMBER}}", c.Module, c.Listen)
	}
	faults.Addf(c.At, "node %s: %s and %s both need the port %s%s; %s", m.Node, holder, c.Module, c.Machine(), why, way)
}
