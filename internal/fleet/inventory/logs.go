package inventory

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/spec"
)

// Logs hands over the lines of a module's containers and services on some nodes, with its secrets taken out.
// It reads one node after another, or follows all at once. A node that fails stops no other.
func Logs(ctx context.Context, f *fleet.Fleet, nodes []string, wanted protocol.Logs, onLine func(node string, line protocol.Line)) error {
	atOnce := 1
	if wanted.Follow {
		atOnce = len(nodes)
	}
	var handing sync.Mutex
	return errors.Join(parallel.Map(nodes, atOnce, func(node string) error {
		show := f.Show(node)
		err := f.Visit(ctx, node, func(client *protocol.Client) error {
			return client.Logs(ctx, wanted, func(event protocol.Event) {
				handing.Lock()
				defer handing.Unlock()
				show(event)
				if event.Log != nil {
					onLine(node, *event.Log)
				}
			})
		})
		if err != nil && atOnce > 1 && ctx.Err() == nil { // the others may never end
			f.Progress.Warn(err.Error())
		}
		return err
	})...)
}

// NodesWith returns the nodes that a module has been applied to.
func NodesWith(f *fleet.Fleet, module string) ([]string, error) {
	var nodes, known []string
	for _, node := range f.Project.NodeNames() {
		modules := f.Project.State.PresentModules(node)
		if slices.Contains(modules, spec.Name(module)) {
			nodes = append(nodes, string(node))
		}
		for _, name := range modules {
			known = append(known, string(name))
		}
	}
	if len(nodes) > 0 {
		return nodes, nil
	}
	if _, isNode := f.Project.Spec.Nodes[spec.Name(module)]; isNode {
		return nil, fault.Invalid.Errorf("%s is a node; name one of its modules after it", module)
	}
	slices.Sort(known)
	return nil, fault.Invalid.Errorf("no node has been given a module %q%s", module, text.Suggest(module, slices.Compact(known)))
}
