// Package fleet reaches a project's nodes, and checks that each is the machine that the project
// knows. fleet/rollout changes the nodes, and fleet/inventory says what they have.
package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/agent"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret"
)

// ParallelNodes stays under the ten unauthenticated connections that an sshd, such as a
// jump host's, takes by default.
const ParallelNodes = 8

// Fleet is a project's nodes.
type Fleet struct {
	Project  *project.Project
	Gate     *gate.Gate
	Vault    *secret.Vault
	Agents   *ssh.Agents
	Progress progress.Reporter
	// Local serves the local nodes that need no other process.
	Local agent.Server

	// dialing is taken while a connection is being made.
	dialing parallel.Slots
}

// New returns the fleet of a project that the gate and the vault are for.
func New(g *gate.Gate, v *secret.Vault, agents *ssh.Agents) *Fleet {
	return &Fleet{
		Project:  v.Project,
		Gate:     g,
		Vault:    v,
		Agents:   agents,
		Progress: v.Progress,
		Local:    agent.BuiltServer(),
		dialing:  make(parallel.Slots, ParallelNodes),
	}
}

func (f *Fleet) target(name spec.Name) ssh.Target {
	return ssh.Target{Destination: string(f.Project.Spec.Nodes[name].SSH), Config: f.Project.Path(f.Project.Spec.SSHConfig)}
}

// EachNode runs work for the named nodes, a few at a time, and returns every failure under its node's name.
func EachNode(names []spec.Name, work func(spec.Name) error) error {
	return errors.Join(parallel.Map(names, ParallelNodes, func(name spec.Name) error { return NodeError(name, work(name)) })...)
}

// NodeError puts a node's name before an error, which may be nil.
func NodeError(name spec.Name, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("node %s: %w", name, err)
}

// SortedImages returns each image once, in order.
func SortedImages(images []resource.Image) []resource.Image {
	sorted := slices.Clone(images)
	slices.SortFunc(sorted, func(a, b resource.Image) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(sorted)
}
