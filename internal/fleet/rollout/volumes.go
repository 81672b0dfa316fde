package rollout

import (
	"context"
	"errors"

	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/oci"
)

// inspectWithVolumes inspects a node, and gives each declared volume the one there that has its data. It
// returns the declaration with those, and takes a second look only if one doesn't have its default name.
func (p *planner) inspectWithVolumes(ctx context.Context, n *node, declared render.Rendered) (render.Rendered, protocol.Report, error) {
	if err := n.connectAndAttest(ctx); err != nil {
		return declared, protocol.Report{}, err
	}
	declared = declared.WithVolumeNames(nil)
	imageVolumes := p.imageVolumes(n, declared.Resources)
	inspect := func() (protocol.Report, error) {
		declaration := declared.Declaration
		declaration.ImageVolumes = imageVolumes
		return n.inspect(ctx, declaration)
	}
	report, err := inspect()
	if err != nil {
		return declared, report, err
	}
	n.inventory = p.expecting(n, report.Volumes, machine.Root(declared.Root))
	n.volumes = volume.Assign(declared.Resources, n.inventory, declared.Data.Renames, machine.Root(declared.Root).VolumeName)
	if names := n.volumes.Names(); len(names) > 0 {
		declared = declared.WithVolumeNames(names)
		report, err = inspect()
	}
	return declared, report, err
}

// imageVolumes covers the images that the gate has looked at. The node knows those that it holds.
func (p *planner) imageVolumes(n *node, resources []resource.Resource) resource.ImageVolumes {
	volumes := resource.ImageVolumes{}
	for _, image := range resource.Images(resources) {
		if config, known := gate.ConfigFor(p.plan.Images, image, oci.Linux(n.hello().Architecture)); known {
			volumes[image.Digest] = volume.Targets(config.Volumes)
		}
	}
	return volumes
}

// volumeChanges returns what a node's steps do with its volumes.
func (n *node) volumeChanges(declared render.Rendered, planned NodePlan) []volume.Change {
	if planned.engineOnly {
		return nil
	}
	return n.volumes.Changes(plan.Changing(declared.Resources, planned.Steps))
}

// checkData refuses a plan that would hide a module's data, or have two programs write the same.
func (p *planner) checkData(ctx context.Context) error {
	nodes := filter(p.nodes, func(n *node) bool { return !p.inspected[n.name].engineOnly })
	var errs []error
	for _, n := range nodes {
		errs = append(errs, n.recordError(p.refuseClashes(n)), n.recordError(p.refuseReusedNames(n)), n.recordError(refusePartial(n)))
	}
	losses, err := p.abandon(ctx, withSuperseded(p.losses(ctx, nodes), nodes))
	if err != nil {
		return err
	}
	for _, l := range withoutRepeats(losses) {
		errs = append(errs, l.at.recordError(p.refusal(l)))
	}
	return errors.Join(errs...)
}
