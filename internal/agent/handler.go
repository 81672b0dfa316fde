package agent

import (
	"context"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/plan"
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

func handlerFor(r decl.Resource) handler {
	switch body := r.Body.(type) {
	case *decl.File:
		return file{body, r.Key()}
	case *decl.Directory:
		return directory{body, r.Key()}
	case *decl.Link:
		return link{body, r.Key()}
	case *decl.Extract:
		return extract{body, r.Key()}
	case *decl.Service:
		return service{body, r}
	case *decl.Container:
		return container{body, r}
	case *decl.Run:
		return run{body, r}
	case *decl.Access:
		return access{body}
	case *decl.Names:
		return names{body}
	case *decl.Filter:
		return filter{body, r.Key()}
	case *decl.Phase:
		return phase{body, hook{r}}
	case *decl.Probe, *decl.Readiness:
		return moduleProbe{r.Probe(), hook{r}}
	default:
		panic("agent: no handler for " + r.Body.Type())
	}
}
