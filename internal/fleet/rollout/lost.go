package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

const applyInstead = "put the project back as it was then, and apply that"

// findLostBlobs looks in the store for what a rollback needs and a node no longer has. It asks the store nothing otherwise.
func (p *planner) findLostBlobs(ctx context.Context) error {
	if p.rollback == nil {
		return nil
	}
	var lost []resource.Image
	platforms := gate.NodePlatforms{}
	for _, n := range p.nodes {
		for _, image := range p.lostImages(n) {
			lost = append(lost, image)
			platforms.Add(image, n.architecture)
		}
	}
	var err error
	p.plan.fromStore, err = p.fleet.Gate.Recall(ctx, fleet.SortedImages(lost), platforms)
	if err != nil {
		return err
	}
	return eachNode(p.nodes, func(n *node) error {
		errs := []error{p.requireLostFiles(n)}
		for _, image := range p.lostImages(n) {
			errs = append(errs, p.requireInStore(n, image))
		}
		return errors.Join(errs...)
	})
}

func (p *planner) changingOn(n *node) []resource.Resource {
	return plan.Changing(p.plan.draft.nodes[n.name].Resources, p.inspected[n.name].Steps)
}

func (p *planner) lostImages(n *node) []resource.Image {
	return filter(resource.Images(p.changingOn(n)), func(image resource.Image) bool {
		return !n.holds(image.Digest) || slices.Contains(p.inspected[n.name].lost, image.Digest)
	})
}

// requireInStore takes only the node's own ledger as proof that it ran an image. Any other needs today's verdict.
func (p *planner) requireInStore(n *node, image resource.Image) error {
	lost := fmt.Sprintf("it no longer has the image %s of release %d", image.Short(), p.plan.Restores)
	platform := oci.Linux(n.architecture)
	if _, err := gate.AdmittedFor(p.plan.fromStore, image, platform, true); err != nil {
		return fault.WithHint(errors.New(lost+", and neither has the store"), applyInstead)
	}
	if n.holds(image.Digest) {
		return nil
	}
	if _, err := gate.AdmittedFor(p.plan.fromStore, image, platform, false); err != nil || p.fleet.Project.GateIsBroken {
		err := fault.Refused.Errorf("%s, nor any record of it, and today's gate doesn't accept the store's copy", lost)
		return fault.WithHint(err, fmt.Sprintf("`outfit why %s` shows the verdict", image.Name))
	}
	return nil
}

func (p *planner) requireLostFiles(n *node) error {
	var errs []error
	for _, item := range p.changingOn(n) {
		for _, id := range resource.Blobs([]resource.Resource{item}) {
			_, atHand := p.plan.draft.nodes[n.name].Blobs[id]
			_, stored := p.fleet.Project.LargeFiles().Size(id)
			if !atHand && !stored && slices.Contains(p.inspected[n.name].lost, id) {
				err := fmt.Errorf("it no longer has the file %s of release %d, and neither has this checkout", item.ID, p.plan.Restores)
				errs = append(errs, fault.WithHint(err, applyInstead))
			}
		}
	}
	return errors.Join(errs...)
}
