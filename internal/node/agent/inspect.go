package agent

import (
	"cmp"
	"context"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// observeTimeout keeps a hung engine or systemd from hanging a plan.
const observeTimeout = 90 * time.Second

func (n *node) inspect(ctx context.Context, declaration resource.Declaration) (*protocol.Report, error) {
	if err := n.readRecord(); err != nil {
		return nil, err
	}
	n.secrets.expect(declaration.Resources...)
	report, err := n.report(ctx, declaration.Resources)
	if err != nil {
		return nil, err
	}
	noteMissingPrograms(declaration, report.Observed)
	// Removing a container takes its engine too, so what was applied counts, not what is declared.
	if slices.ContainsFunc(report.Applied, func(a plan.Applied) bool { return a.Resource.Body.Type() == "container" }) {
		if _, err := n.connectEngine(ctx); err != nil {
			report.EngineDown = err.Error()
		}
	}
	report.Notes, report.Machine = n.limitations(declaration.Resources), n.machine(ctx, declaration.Modules)
	report.Machine.Address, report.Machine.Busy = host.SSHServer().Addr(), n.busyPorts()
	if slices.ContainsFunc(declaration.Resources, func(r resource.Resource) bool { return r.ID == resource.FilterID }) {
		report.Machine.SSHPorts = host.SSHPorts(ctx)
	}
	return report, nil
}

func noteMissingPrograms(declaration resource.Declaration, observed map[resource.Key]plan.Observation) {
	packages := map[string]string{"ip": "iproute2", "wg": "wireguard-tools"}
	for _, r := range declaration.Resources {
		for _, program := range declaration.Modules[r.Module()].Programs {
			if observation := observed[r.Key()]; r.Body.Type() == "service" && !host.HasProgram(program) {
				observation.Lacks = program + ", from the package " + packages[program]
				observed[r.Key()] = observation
			}
		}
	}
}

// busyPorts leaves out those of Outfit's own containers.
func (n *node) busyPorts() []resource.Socket {
	own := map[resource.Socket]bool{}
	for _, entry := range n.record.Entries {
		if c, isContainer := entry.Resource.Body.(*resource.Container); isContainer {
			for _, port := range c.Ports {
				own[port.Outside()] = true
			}
		}
	}
	return slices.DeleteFunc(n.boundPorts(), func(port resource.Socket) bool { return own[port] })
}

func (n *node) machine(ctx context.Context, modules map[string]resource.Module) plan.Machine {
	m := plan.Machine{
		System: resource.System(runtime.GOOS), Architecture: resource.Architecture(runtime.GOARCH), CPUs: int64(runtime.NumCPU()),
		Memory: host.Memory(), DefaultRoute: host.HasDefaultRoute(), Root: os.Geteuid() == 0,
	}
	m.Disk, m.FreeDisk = n.host.Disk("/var/lib")
	if slices.ContainsFunc(slices.Collect(maps.Values(modules)), func(module resource.Module) bool { return len(module.Kubernetes) > 0 }) {
		ctx, cancel := context.WithTimeout(ctx, observeTimeout)
		defer cancel()
		var err error
		if m.Kubelet, err = host.Kubelet(ctx); err != nil {
			m.NoKubelet = err.Error()
		}
	}
	return m
}

func (n *node) report(ctx context.Context, resources []resource.Resource) (*protocol.Report, error) {
	report := &protocol.Report{AppliedAt: n.record.AppliedAt}
	report.Applied, report.Observed = n.record.Applied(), make(map[resource.Key]plan.Observation, len(resources))
	for _, r := range resources {
		report.Observed[r.Key()] = n.observe(ctx, r)
	}
	return report, context.Cause(ctx)
}

func (n *node) observe(ctx context.Context, r resource.Resource) plan.Observation {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	observation, err := handlerFor(r).observe(ctx, n)
	if err = cmp.Or(err, n.secrets.check(r)); err != nil {
		observation.Obstacle = err.Error()
	}
	observation.MissingMounts = n.missingMounts(r)
	return observation
}

func (n *node) limitations(resources []resource.Resource) []string {
	var notes []string
	if n.host.Root != "" {
		notes = append(notes, "it has a root: all its paths lie under "+n.host.Root+", it takes no service, and its ports are not filtered")
	}
	if !host.CanChangeOwners() && slices.ContainsFunc(resources, statesOwner) {
		notes = append(notes, "owner and group are not applied, because Outfit isn't running as root")
	}
	if n.engine != nil && n.engine.Name == engine.Podman && !n.host.HasSystemd() {
		notes = append(notes, "its containers won't start at boot: Podman needs a systemd unit for that")
	}
	if !n.host.HasSystemd() && slices.ContainsFunc(resources, func(r resource.Resource) bool { return r.ID == resource.FilterID }) {
		notes = append(notes, "its ports won't be filtered after a boot: that needs a systemd unit")
	}
	return notes
}

func statesOwner(r resource.Resource) bool {
	switch body := r.Body.(type) {
	case *resource.File:
		return body.Ownership != resource.Ownership{}
	case *resource.Directory:
		return body.Ownership != resource.Ownership{}
	default:
		return false
	}
}
