package agent

import (
	"context"
	"slices"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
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

func needsEngineRules(r resource.Resource) bool {
	container, isContainer := r.Body.(*resource.Container)
	return isContainer && (container.Network == "" || publishes(r))
}

// lostRules returns "" unless the engine's rules are gone, and one of some resources needs them.
func (n *node) lostRules(ctx context.Context, resources []resource.Resource) string {
	if !slices.ContainsFunc(resources, needsEngineRules) {
		return ""
	}
	if err := n.checkEngineRules(ctx); err != nil {
		return err.Error()
	}
	return ""
}

// noteLostRules gives the cause for each container that the loss cuts off, whether or not its check notices.
func (n *node) noteLostRules(ctx context.Context, resources []resource.Resource, report *protocol.Report) {
	report.LostRules = n.lostRules(ctx, resources)
	for _, r := range resources {
		if report.LostRules == "" || !needsEngineRules(r) {
			continue
		}
		problem := report.LostRules
		if symptom := report.Failing[r.Key()]; symptom != "" {
			problem += "; " + symptom
		}
		report.Failing[r.Key()] = problem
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
