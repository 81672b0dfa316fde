package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// shortID is how much of a container's id the engines show.
const shortID = 12

// otherWriters returns the writers that the node's engine doesn't know: programs outside containers, and another
// engine's containers. The node's own services are none.
func (n *node) otherWriters(ctx context.Context, held []volume.Held) []volume.Writer {
	var places []string
	for _, h := range held {
		places = append(places, n.realPathOf(h))
	}
	if len(places) == 0 {
		return nil
	}
	writings := unlessHung(nil, func() []host.Writing { return host.Writings(ctx, places) })
	isKnown := n.knownContainers(ctx, writings)
	var writers []volume.Writer
	for _, w := range writings {
		// One that has ended may have been in a container that the engine no longer lists.
		if w.Container != "" && isKnown(w.Container) || w.Container == "" && n.hasService(w.Unit) || !w.Exists() {
			continue
		}
		writers = append(writers, volume.Writer{Process: describeWriter(w, writings), Path: resolvedPath(n.Root(), w.Path), Doubtful: w.Doubtful})
	}
	return writers
}

// realPathOf allows for an engine's volume, which lies outside a node's root.
func (n *node) realPathOf(h volume.Held) string {
	if h.IsFolder() && n.Root() != "" {
		return host.Resolve(n.Root().Real(h.Source))
	}
	return h.Path
}

// knownContainers takes every container for the engine's if that doesn't answer.
func (n *node) knownContainers(ctx context.Context, writings []host.Writing) func(id string) bool {
	all := func(string) bool { return true }
	if !slices.ContainsFunc(writings, func(w host.Writing) bool { return w.Container != "" }) {
		return all
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return all
	}
	running, err := e.Running(ctx)
	if err != nil {
		return all
	}
	return func(id string) bool {
		return slices.ContainsFunc(running, func(c engine.Summary) bool { return c.ID == id })
	}
}

func (n *node) hasService(unit string) bool {
	return slices.ContainsFunc(n.Record.Resources(), func(r resource.Resource) bool {
		service, isService := r.Body.(*resource.Service)
		return isService && string(service.Name) == unit || resource.Is[*resource.Job](r) && string(resource.JobService(r.ID)) == unit
	})
}

// describeWriter gives all of a server's processes the name of the first.
func describeWriter(w host.Writing, all []host.Writing) string {
	first := all[slices.IndexFunc(all, func(other host.Writing) bool {
		return other.Container == w.Container && other.Unit == w.Unit && (other.Command == w.Command || w.Container != "")
	})]
	switch {
	case w.Container != "":
		return fmt.Sprintf("another engine's container %s (%q, pid %d)", w.Container[:shortID], first.Command, first.PID)
	case w.Unit != "":
		return fmt.Sprintf("the process %q (pid %d, in %s)", first.Command, first.PID, w.Unit)
	default:
		return fmt.Sprintf("the process %q (pid %d)", first.Command, first.PID)
	}
}
