// Package fleet takes a project to its nodes. It owns the order of effects: images are
// judged, then every node is inspected and locked, then secrets are minted and the state is
// saved, then every node is given its images, and only then does any resource change. Each node
// confirms its change over a new connection, and if one fails, all go back.
package fleet

import (
	"errors"
	"fmt"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret"
)

// parallelNodes stays under the ten unauthenticated connections that an sshd, such as a
// jump host's, takes by default.
const parallelNodes = 8

// Fleet is a project's nodes.
type Fleet struct {
	Project  *project.Project
	Gate     *gate.Gate
	Vault    *secret.Vault
	Agents   *ssh.Agents
	Progress progress.Reporter

	// dialing is taken while a connection is being made.
	dialing parallel.Slots
}

// New returns the fleet of a project that the gate and the vault are for.
func New(g *gate.Gate, v *secret.Vault, agents *ssh.Agents) *Fleet {
	return &Fleet{Project: v.Project, Gate: g, Vault: v, Agents: agents, Progress: v.Progress, dialing: make(parallel.Slots, parallelNodes)}
}

func (f *Fleet) target(name spec.Name) ssh.Target {
	return ssh.Target{Destination: string(f.Project.Spec.Nodes[name].SSH), Config: f.Project.Path(f.Project.Spec.SSHConfig)}
}

func (f *Fleet) allNodes() (nodes []*Node) {
	names, _ := f.Project.Nodes(nil) // only a name can be wrong
	for _, name := range names {
		nodes = append(nodes, &Node{Name: name})
	}
	return nodes
}

// eachNode runs work for all nodes, and returns every failure under its node's name.
func eachNode(nodes []*Node, work func(*Node) error) error {
	return inBatches(nodes, parallelNodes, work)
}

func inBatches(nodes []*Node, batch int, work func(*Node) error) error {
	return errors.Join(parallel.Map(nodes, batch, func(n *Node) error { return n.blame(work(n)) })...)
}

func (n *Node) blame(err error) error {
	if err == nil {
		return nil
	}
	n.Error = err.Error()
	return fmt.Errorf("node %s: %w", n.Name, err)
}
