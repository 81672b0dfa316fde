package rollout

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
)

// judgeImages pins and judges the targets' images, or all of the project's if no node was named.
// Their digests become inputs of the render.
func (r *Rollout) judgeImages(ctx context.Context) ([]gate.Result, error) {
	f := r.fleet
	images := f.Project.Images()
	if r.named {
		users := r.imageUsers()
		images = filter(images, func(image project.Image) bool { return len(users[image.Name]) > 0 || f.Project.Overrides(image.Name) })
	}
	pins, err := f.Gate.Pinner(f.Project).Lock(ctx, images)
	if err != nil {
		return nil, err
	}
	judge := f.Gate.Mirror
	if r.purpose == ToPlan {
		judge = f.Gate.Judge
	}
	results, err := judge(ctx, pins, images, r.platforms())
	if err != nil {
		return nil, err
	}
	r.lock = pins.Lock
	r.inputs.Digests = map[string]digest.Digest{}
	tags := map[string]string{}
	for _, image := range images {
		tags[image.Name] = image.Tag()
	}
	for i, result := range results {
		r.inputs.Digests[result.Name] = result.Digest
		results[i].Tag = tags[result.Name]
	}
	return results, nil
}

// platforms returns those on which the targets use each image.
func (r *Rollout) platforms() gate.NodePlatforms {
	platforms := gate.NodePlatforms{}
	for name, users := range r.imageUsers() {
		for _, n := range users {
			platforms.Add(resource.Image{Name: name}, n.architecture)
		}
	}
	return platforms
}

// imageUsers returns the targets that use each image, by the image's name.
func (r *Rollout) imageUsers() map[string][]*node {
	users := map[string][]*node{}
	for _, n := range r.nodes {
		for _, name := range r.fleet.Project.Uses[n.name].Images {
			users[name] = append(users[name], n)
		}
	}
	return users
}

// checkImages fails if the node can't be given one of the images of its resources.
func (r *Rollout) checkImages(n *node, resources []resource.Resource, verdicts []gate.Result) error {
	if r.rollback != nil { // findLostBlobs sees to those
		return nil
	}
	var errs []error
	for _, image := range resource.Images(resources) {
		accepted := slices.ContainsFunc(verdicts, func(v gate.Result) bool { return v.Name == image.Name && v.Accepted() })
		if accepted || !n.holds(image.Digest) { // otherwise its own copy serves
			errs = append(errs, gate.Supports(verdicts, image, oci.Linux(n.hello().Architecture)))
		}
	}
	return errors.Join(errs...)
}
