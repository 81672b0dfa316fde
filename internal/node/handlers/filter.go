package handlers

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

func init() {
	register(func(body *resource.Filter, r resource.Resource) Handler { return filter{body, r.Key()} })
}

const (
	// filterLink is what enabling the unit would make.
	filterLink   resource.Path = "/etc/systemd/system/sysinit.target.wants/" + resource.Path(machine.FilterUnit)
	filterDropIn resource.Path = "/etc/systemd/system/" + resource.Path(resource.NftablesUnit) + ".d/outfit.conf"

	loadFilter     = "nft -f " + string(resource.FilterPath)
	filterUnitText = `# Written by Outfit.
[Unit]
Description=Load Outfit's nftables table
DefaultDependencies=no
RequiresMountsFor=` + string(resource.FilterPath) + `
After=nftables.service
Wants=network-pre.target
Before=network-pre.target sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=` + loadFilter + "\n"
	filterDropInText = `# Written by Outfit. This service flushes every table, so Outfit's is put back after it.
[Service]
ExecStartPost=-` + loadFilter + `
ExecReload=-` + loadFilter + `
ExecStopPost=-` + loadFilter + "\n"
)

type filter struct {
	*resource.Filter
	key resource.Key
}

// files returns what keeps the table across boots and reloads.
func (f filter) files(node machine.Reader) []file {
	public := func(p resource.Path, content string) file {
		return file{File: &resource.File{Path: p, Content: content, Mode: unitMode}}
	}
	files := []file{public(resource.FilterPath, f.Script())}
	if node.HasSystemd() {
		files = append(files, public(machine.FilterUnit.UnitPath(), f.unitText()), public(filterDropIn, filterDropInText))
		files = append(files, public(heldPath, f.heldScript()), public(machine.HeldFilterUnit.UnitPath(), heldUnitText))
		for _, p := range slices.Sorted(maps.Keys(f.unitGuards())) {
			files = append(files, public(p, unitGuardText))
		}
	}
	return files
}

func (filter) link() link {
	return link{&resource.Link{Path: filterLink, Target: resource.LinkTarget(machine.FilterUnit.UnitPath())}}
}

func (f filter) Observe(ctx context.Context, node machine.Reader) (plan.Observation, error) {
	var observation plan.Observation
	for _, written := range f.files(node) {
		found, err := written.Observe(ctx, node)
		if err != nil {
			return observation, err
		}
		if written.Path == resource.FilterPath {
			observation.Exists = found.Exists
			observation.Text = found.Text
		}
		observation.Differences = append(observation.Differences, atPath(written.Path, found.Differences)...)
	}
	if node.HasSystemd() {
		if found, err := f.link().Observe(ctx, node); err != nil || len(found.Differences) > 0 {
			observation.Differences = append(observation.Differences, "it would not be loaded at boot")
		}
	}
	if !node.HasProgram("nft") {
		observation.Lacks = "nft, from the package nftables"
	}
	if len(f.MachinePorts) > 0 && !node.HasProgram("ip") {
		observation.Lacks = "ip, from the package iproute2"
	}
	unguarded, err := f.guardDifferences(node)
	if err != nil {
		return observation, err
	}
	unheld, err := heldDifferences(ctx, node)
	if err != nil {
		return observation, err
	}
	observation.Differences = append(observation.Differences, unheld...)
	entry := node.Entry(f.key)
	switch loaded, err := node.FilterDigest(ctx); {
	case ctx.Err() != nil:
		return observation, context.Cause(ctx)
	case err != nil:
		observation.Differences = append(observation.Differences, "the table "+resource.FilterTable+" is not loaded")
	case entry.Exists() && loaded != entry.Loaded:
		observation.Differences = append(observation.Differences, "the table "+resource.FilterTable+" was changed after it was loaded")
	default:
		observation.Differences = append(observation.Differences, unguarded...)
	}
	return observation, nil
}

// Apply loads the rules before it writes them, so that rules which the kernel refuses are never left for the next boot.
func (f filter) Apply(ctx context.Context, node machine.Writer, step plan.Step) error {
	if err := node.LoadFilter(ctx, f.Script()); err != nil {
		return err
	}
	ctx, cancel := machine.Uninterrupted(ctx)
	defer cancel()
	if err := releaseHeld(ctx, node); err != nil {
		return err
	}
	if err := f.applyGuards(ctx, node); err != nil {
		return err
	}
	for _, written := range f.files(node) {
		if err := written.Apply(ctx, node, step); err != nil {
			return err
		}
	}
	if !node.HasSystemd() {
		return nil
	}
	if err := f.link().Apply(ctx, node, step); err != nil {
		return err
	}
	if err := node.ReloadSystemd(ctx); err != nil {
		return err
	}
	return hold(ctx, node, step)
}

func (f filter) Remove(ctx context.Context, node machine.Writer) error {
	if node.HasSystemd() {
		_ = node.Systemctl(ctx, "stop", machine.FilterUnit) // it runs only if the node has booted since
	}
	paths := []resource.Path{filterLink, machine.FilterUnit.UnitPath(), filterDropIn, resource.FilterPath}
	paths = append(paths, heldLink, machine.HeldFilterUnit.UnitPath(), heldPath)
	err := errors.Join(
		releaseHeld(ctx, node),
		node.DropGuards(),
		node.Restore(slices.AppendSeq(paths, maps.Keys(node.Entry(f.key).Placed))...),
		node.SetMachineAddress(ctx, false),
	)
	if err == nil && node.HasSystemd() {
		err = node.ReloadSystemd(ctx)
	}
	if node.HasProgram("nft") {
		err = errors.Join(err, node.DeleteFilter(ctx))
	}
	return err
}
