package agent

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

// checkEngineRules returns an error if the engine's own firewall rules are known to be gone.
// A node with a root leaves the machine's firewall alone.
func (n *node) checkEngineRules(ctx context.Context) error {
	if n.Host.Root != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	if e, err := n.Engine(ctx); err == nil { // an engine that is down is reported as that
		return e.CheckRules(ctx)
	}
	return nil
}

func publishes(r resource.Resource) bool { return len(r.Ports()) > 0 }

// noteLostRules gives the cause for each container that the loss cuts off, whether or not its check notices.
func (n *node) noteLostRules(ctx context.Context, resources []resource.Resource, failing map[resource.Key]string) {
	bridged := slices.DeleteFunc(slices.Clone(resources), func(r resource.Resource) bool {
		container, isContainer := r.Body.(*resource.Container)
		return !isContainer || container.Network != "" && !publishes(r)
	})
	if len(bridged) == 0 {
		return
	}
	lost := n.checkEngineRules(ctx)
	if lost == nil {
		return
	}
	for _, r := range bridged {
		problem := lost.Error()
		if symptom := failing[r.Key()]; symptom != "" {
			problem += "; " + symptom
		}
		failing[r.Key()] = problem
	}
}

// checkRulesFirst keeps a release from starting if it couldn't publish r's ports. An earlier step
// on the engine's own service may bring the rules back.
func (w *work) checkRulesFirst(ctx context.Context, r resource.Resource, changing []resource.Resource) error {
	restartsEngine := func(other resource.Resource) bool {
		service, isService := other.Body.(*resource.Service)
		return isService && service.RunsEngine() && w.order[other.Key()] < w.order[r.Key()]
	}
	if !publishes(r) || slices.ContainsFunc(changing, restartsEngine) {
		return nil
	}
	return w.checkEngineRules(ctx)
}

// checkRulesAgain is for when an earlier step has flushed the rules. Podman writes them anew for a
// container that it starts, but Docker could start neither the new container nor the old.
func (w *work) checkRulesAgain(ctx context.Context, r resource.Resource) error {
	if !publishes(r) || w.Record.Engine != engine.Docker {
		return nil
	}
	return w.checkEngineRules(ctx)
}
