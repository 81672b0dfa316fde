package agent

import (
	"context"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// handler is what differs between the types of resource. Each method may be run again
// after being cut short at any point.
type handler interface {
	// observe changes nothing. An error is an obstacle to applying the resource.
	observe(ctx context.Context, n *node) (plan.Observation, error)
	// apply makes the node match. The ledger already has the resource as pending.
	apply(ctx context.Context, w *work, step plan.Step) error
	remove(ctx context.Context, w *work) error
}

func handlerFor(r resource.Resource) handler {
	switch body := r.Body.(type) {
	case *resource.File:
		return file{body, r.Key()}
	case *resource.Directory:
		return directory{body, r.Key()}
	case *resource.Link:
		return link{body, r.Key()}
	case *resource.Extract:
		return extract{body, r.Key()}
	case *resource.Service:
		return service{body, r}
	case *resource.Container:
		return container{body, r}
	case *resource.Run:
		return run{body, r}
	case *resource.Access:
		return access{body}
	case *resource.Names:
		return names{body}
	case *resource.Filter:
		return filter{body, r.Key()}
	case *resource.Phase:
		return phase{body, hook{r}}
	case *resource.Probe, *resource.Readiness:
		return moduleProbe{r.Probe(), hook{r}}
	default:
		panic("agent: no handler for " + r.Body.Type())
	}
}
