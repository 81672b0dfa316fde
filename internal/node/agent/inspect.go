package agent

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/handlers"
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
	n.secrets.expectDeclared(declaration)
	report, err := n.observeAll(ctx, declaration.Resources)
	if err != nil {
		return nil, err
	}
	noteMissingPrograms(declaration, report.Observed)
	n.noteMovedSeeds(declaration.Resources, report.Observed)
	n.noteUpdates(declaration, report.Observed)
	report.Copies = n.copiesToSave(declaration.Resources, report.Observed)
	// Removing a container takes its engine too, so what was applied counts, not what is declared.
	if slices.ContainsFunc(plan.Resources(report.Applied), resource.Is[*resource.Container]) {
		if _, err := n.Engine(ctx); err != nil {
			report.EngineDown = err.Error()
		}
	}
	report.Lost = n.lostBlobs(declaration.Resources)
	report.LostRules = n.lostRules(ctx, plan.Resources(report.Applied))
	report.Notes = append(n.limitations(declaration.Resources), n.fullDisks()...)
	report.Machine = n.facts(ctx, declaration)
	report.Volumes, err = n.takeInventory(ctx, declaration, entriesForPlan)
	return report, err
}

func noteMissingPrograms(declaration resource.Declaration, observed map[resource.Key]plan.Observation) {
	packages := map[string]string{"ip": "iproute2", "wg": "wireguard-tools"}
	for _, r := range declaration.Resources {
		if !resource.Is[*resource.Service](r) {
			continue
		}
		for _, program := range declaration.Modules[r.Module()].Programs {
			if !host.HasProgram(program) {
				observation := observed[r.Key()]
				observation.Lacks = program + ", from the package " + packages[program]
				observed[r.Key()] = observation
			}
		}
	}
}

// busyPorts leaves out those of Outfit's own containers.
func (n *node) busyPorts() []resource.Socket {
	own := map[resource.Socket]bool{}
	for _, entry := range n.Record.Entries {
		for _, port := range entry.Resource.Ports() {
			own[port.Outside()] = true
		}
	}
	return slices.DeleteFunc(n.boundPorts(), func(port resource.Socket) bool { return own[port] })
}

// facts runs sshd and the kubelet only if the declaration needs their answers.
func (n *node) facts(ctx context.Context, declaration resource.Declaration) plan.Machine {
	m := plan.Machine{
		System:       resource.System(runtime.GOOS),
		Architecture: resource.Architecture(runtime.GOARCH),
		CPUs:         int64(runtime.NumCPU()),
		Memory:       host.Memory(),
		DefaultRoute: host.HasDefaultRoute(),
		Root:         os.Geteuid() == 0,
		Address:      host.SSHServer().Addr(),
		Busy:         n.busyPorts(),
	}
	m.Disk, m.FreeDisk = n.Host.Disk("/var/lib")
	if slices.ContainsFunc(declaration.Resources, resource.Is[*resource.Filter]) {
		m.SSHPorts = host.SSHPorts(ctx)
	}
	needsKubelet := func(module resource.Module) bool { return len(module.Kubernetes) > 0 }
	if slices.ContainsFunc(slices.Collect(maps.Values(declaration.Modules)), needsKubelet) {
		ctx, cancel := context.WithTimeout(ctx, observeTimeout)
		defer cancel()
		kubelet, err := host.Kubelet(ctx)
		m.Kubelet = kubelet
		if err != nil {
			m.NoKubelet = err.Error()
		}
	}
	return m
}

func (n *node) observeAll(ctx context.Context, resources []resource.Resource) (*protocol.Report, error) {
	snapshot := plan.Snapshot{Applied: n.Record.Applied(), Observed: map[resource.Key]plan.Observation{}}
	for _, r := range resources {
		snapshot.Observed[r.Key()] = n.observe(ctx, r)
	}
	return &protocol.Report{Snapshot: snapshot, AppliedAt: n.Record.AppliedAt}, context.Cause(ctx)
}

func (n *node) observe(ctx context.Context, r resource.Resource) plan.Observation {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	observation, err := handlers.For(r).Observe(ctx, n.Node)
	if err := cmp.Or(err, n.secrets.check(r)); err != nil {
		observation.Obstacle = err.Error()
	}
	observation.MissingMounts = n.missingMounts(r)
	observation.Update = n.decideUpdate(r, nil)
	if observation.Obstacle == "" {
		n.observeWorkload(ctx, r, &observation)
	}
	return observation
}

// missingMounts finds a typo or a disk that isn't mounted, which an engine would hide by making an empty folder.
func (n *node) missingMounts(r resource.Resource) []resource.Path {
	var missing []resource.Path
	for _, source := range r.Mounts() {
		if _, err := os.Stat(n.Host.Real(string(source))); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, source)
		}
	}
	return missing
}

func (n *node) limitations(resources []resource.Resource) []string {
	var notes []string
	if n.Host.Root != "" {
		notes = append(notes, "it has a root: all its paths lie under "+n.Host.Root+", it takes no service, and its ports are not filtered")
	}
	statesOwner := func(r resource.Resource) bool { return r.Ownership() != resource.Ownership{} }
	if !host.CanChangeOwners() && slices.ContainsFunc(resources, statesOwner) {
		notes = append(notes, "owner and group are not applied, because Outfit isn't running as root")
	}
	if n.ConnectedEngine() == engine.Podman && !n.HasSystemd() {
		notes = append(notes, "its containers won't start at boot: Podman needs a systemd unit for that")
	}
	if why := n.whyNoTimer(); why != "" && len(n.volatile(resources)) > 0 {
		notes = append(notes, "its files on a tmpfs are gone from a boot until the next apply, because "+why)
	}
	if !n.HasSystemd() && slices.ContainsFunc(resources, resource.Is[*resource.Filter]) {
		notes = append(notes, "after a boot, the containers that its filter guards won't start until the next apply: loading the filter needs a systemd unit")
	}
	return notes
}
