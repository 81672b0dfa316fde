package handlers

import (
	"context"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() { register(func(body *resource.Link, _ resource.Resource) Handler { return link{body} }) }

type link struct{ *resource.Link }

func (l link) Observe(_ context.Context, node machine.Reader) (plan.Observation, error) {
	target := node.Root().LinkTarget(string(l.Target))
	return compare(node, l.Path, wanted{kind: machine.Link, owner: machine.Unchanged, target: target})
}

func (l link) Apply(_ context.Context, node machine.Writer, _ plan.Step) error {
	return node.WriteLink(l.Path, node.Root().LinkTarget(string(l.Target)))
}

func (l link) Remove(_ context.Context, node machine.Writer) error { return node.Restore(l.Path) }
