package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/docker/go-units"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/node/resource"
)

// Machine is what a node has to offer. An amount that couldn't be found out is 0.
type Machine struct {
	System       resource.System       `json:"system"`
	Architecture resource.Architecture `json:"architecture"`
	CPUs         int64                 `json:"cpus"`
	Memory       int64                 `json:"memory"`
	// Disk and FreeDisk are of the file system that holds /var/lib.
	Disk         int64 `json:"disk"`
	FreeDisk     int64 `json:"free_disk"`
	DefaultRoute bool  `json:"default_route"`
	Root         bool  `json:"root"`
	// Kubelet is looked for only if a module asks about it. NoKubelet says why there is none.
	Kubelet   version.Version `json:"kubelet,omitzero"`
	NoKubelet string          `json:"no_kubelet,omitempty"`
	// Address is the one that SSH reached it on. SSHPorts are looked for only if it has a filter.
	Address  netip.Addr `json:"address,omitzero"`
	SSHPorts []uint16   `json:"ssh_ports,omitempty"`
	// Busy are the ports that something other than Outfit's containers listens on.
	Busy []resource.Socket `json:"busy,omitempty"`
}

// Unmet returns each of the modules' needs that the machine doesn't meet.
func Unmet(modules map[string]resource.Module, snapshot Snapshot) error {
	machine := snapshot.Machine
	names := slices.Sorted(maps.Keys(modules))
	var errs []error
	for _, name := range names {
		for _, lack := range machine.lacks(modules[name].Needs) {
			errs = append(errs, fmt.Errorf("module %s needs %s", name, lack))
		}
	}
	// A module that is there already has taken its share of the disk.
	installed := map[string]bool{}
	for _, applied := range snapshot.Applied {
		installed[applied.Resource.Module()] = true
	}
	arriving := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return installed[name] })
	size := func(bytes float64) string { return units.BytesSize(bytes) }
	disk := func(s resource.Share) int64 { return int64(s.Disk) }
	memory := func(s resource.Share) int64 { return int64(s.Memory) }
	cpu := func(s resource.Share) int64 { return int64(s.CPU) }
	cores := func(nano float64) string { return fmt.Sprint(nano / 1e9) }
	cpuErr := amount{"processors", machine.CPUs * 1e9, cpu, cores}.check(modules, names)
	memoryErr := amount{"of memory", machine.Memory, memory, size}.check(modules, names)
	diskErr := amount{"of disk", machine.Disk, disk, size}.check(modules, names)
	freeDiskErr := amount{"of free disk", machine.FreeDisk, disk, size}.check(modules, arriving)
	return errors.Join(append(errs, cpuErr, memoryErr, cmp.Or(diskErr, freeDiskErr))...)
}

func (m Machine) lacks(needs resource.Needs) (lacks []string) {
	lacks = slices.Concat(
		oneOf(needs.Systems, m.System), oneOf(needs.Architectures, m.Architecture),
		oneOf(needs.Platforms, resource.Platform{System: m.System, Architecture: m.Architecture}),
	)
	// What follows a hyphen is a vendor's build, as in 1.30.2-eks-1552ad0.
	holds := func(c version.Constraint) bool { return !m.Kubelet.IsZero() && c.Holds(m.Kubelet.Release()) }
	if len(needs.Kubernetes) > 0 && !slices.ContainsFunc(needs.Kubernetes, holds) {
		found := cmp.Or(m.NoKubelet, "the node's kubelet is "+m.Kubelet.String())
		lacks = append(lacks, fmt.Sprintf("Kubernetes %s, and %s", text.Either(needs.Kubernetes), found))
	}
	if needs.Resources.Network && !m.DefaultRoute {
		lacks = append(lacks, "a network, and the node has no default route")
	}
	if needs.Resources.Privileged && !m.Root {
		lacks = append(lacks, "privileges, and Outfit isn't root there")
	}
	return lacks
}

func oneOf[T comparable](supported []T, own T) []string {
	if len(supported) == 0 || slices.Contains(supported, own) {
		return nil
	}
	return []string{fmt.Sprintf("%s, and the node is %v", text.Either(supported), own)}
}

// amount is something that modules share.
type amount struct {
	what  string
	has   int64
	share func(resource.Share) int64
	show  func(float64) string
}

func (a amount) check(modules map[string]resource.Module, names []string) error {
	var total float64 // which can't overflow
	var shares []string
	for _, name := range names {
		if share := float64(a.share(modules[name].Resources)); share > 0 {
			total += share
			shares = append(shares, name+" "+a.show(share))
		}
	}
	if total <= float64(a.has) {
		return nil
	}
	has := "the node has " + a.show(float64(a.has))
	if a.has == 0 {
		has = "the node has none, or doesn't tell"
	}
	return fmt.Errorf("the modules need %s %s (%s), and %s", a.show(total), a.what, text.Some(shares), has)
}
