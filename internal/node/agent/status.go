package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

func (n *node) status(ctx context.Context) (*protocol.Report, error) {
	if err := n.readRecord(); err != nil {
		return nil, err
	}
	resources := n.record.Resources()
	report, err := n.report(ctx, resources)
	if err != nil {
		return nil, err
	}
	if report.Unmanaged, err = n.unmanaged(ctx); err != nil {
		report.Notes = append(report.Notes, "its other containers can't be listed: "+err.Error())
	}
	report.Failing = map[resource.Key]string{}
	for _, r := range resources {
		if _, isWorkload := handlerFor(r).(workload); isWorkload {
			if _, err := n.probe(ctx, r); err != nil {
				report.Failing[r.Key()] = err.Error()
			}
		}
	}
	probes := slices.DeleteFunc(resources, func(r resource.Resource) bool { return r.Probe() == nil })
	for i, err := range parallel.Map(probes, len(probes), func(r resource.Resource) error {
		ctx, cancel := context.WithTimeoutCause(ctx, observeTimeout, fmt.Errorf("it hasn't passed in %s", observeTimeout))
		defer cancel()
		return moduleProbe{r.Probe(), hook{r}}.settle(ctx, n, false)
	}) {
		if err != nil {
			report.Failing[probes[i].Key()] = err.Error()
		}
	}
	return report, nil
}

// unmanaged finds none under a root, whose engine is the whole machine's.
func (n *node) unmanaged(ctx context.Context) (found []protocol.Unmanaged, _ error) {
	if n.host.Root != "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	e, err := n.connectEngine(ctx)
	if errors.Is(err, engine.ErrNone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	own := map[string]bool{}
	for _, entry := range n.record.Entries {
		own[n.containerName(entry.Resource.ID)] = entry.Resource.NeedsEngine()
	}
	running, err := e.Running(ctx)
	for _, c := range running {
		if !own[c.Name] || c.Labels[resourceLabel] == "" {
			found = append(found, protocol.Unmanaged{Name: c.Name, Image: c.Image})
		}
	}
	slices.SortFunc(found, func(a, b protocol.Unmanaged) int { return cmp.Compare(a.Name, b.Name) })
	return found, err
}
