// Package fleet takes a project to its nodes. It owns the order of effects: images are
// judged, then every node is inspected, then every node is locked and given its images,
// and only then does any resource change.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/parallel"
	"github.com/outfit/outfit/internal/progress"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/render"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/ssh"
)

// parallelNodes stays under the ten unauthenticated connections that an sshd, such as a
// jump host's, takes by default.
const parallelNodes = 8

const loopback = "127.0.0.1"

// Fleet is a project's nodes.
type Fleet struct {
	Project  *project.Project
	Gate     *gate.Gate
	Agents   *ssh.Agents
	Progress progress.Reporter
}

func (f *Fleet) target(name spec.Name) ssh.Target {
	return ssh.Target{Destination: string(f.Project.Spec.Nodes[name].SSH), Config: f.Project.Path(f.Project.Spec.SSHConfig)}
}

func (f *Fleet) render(ctx context.Context, name spec.Name, digests map[string]digest.Digest) (render.Rendered, error) {
	node := f.Project.Spec.Nodes[name]
	var addressErr error
	facts := render.Facts{Root: f.Project.Path(node.Root), Digests: digests, Address: sync.OnceValues(func() (address string, _ error) {
		switch {
		case node.Address != "":
			return string(node.Address), nil
		case node.Local:
			return loopback, nil
		default:
			address, addressErr = f.target(name).Address(ctx)
			return address, addressErr
		}
	})}
	var faults document.Faults
	rendered := f.Project.Render(name, facts, &faults)
	return rendered, cmp.Or(addressErr, faults.Err())
}

// eachNode runs work for all nodes, and returns every failure under its node's name.
func eachNode(nodes []*Node, work func(*Node) error) error {
	return errors.Join(parallel.Map(nodes, parallelNodes, func(n *Node) error {
		err := work(n)
		if err == nil {
			return nil
		}
		n.Error = err.Error()
		return fmt.Errorf("node %s: %w", n.Name, err)
	})...)
}
