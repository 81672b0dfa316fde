package cli

import (
	"context"
	"slices"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/cluster"
)

// objectsReport is a List, which kubectl takes as it is.
type objectsReport struct {
	APIVersion string              `json:"apiVersion"`
	Kind       string              `json:"kind"`
	Items      []api.MirroredImage `json:"items"`
	failure
}

func (a *app) renderKubernetes(ctx context.Context, namespace string) error {
	p, err := a.open(ctx)
	if err != nil {
		return err
	}
	pins, err := a.pinner().Lock(ctx, p.Images())
	if err != nil {
		return err
	}
	objects, err := cluster.MirroredImages(p, pins, namespace, a.progress.Warn)
	if err != nil {
		return err
	}
	for _, unused := range a.gate.UnusedSignatures(p.Images()) {
		a.progress.Warn(unused)
	}
	// A MirroredImage can't require a signature, but it names a digest, so the check can be made here.
	if err := a.gate.RequireSignatures(ctx, pins, slices.DeleteFunc(slices.Clone(p.Images()), cluster.IsLeftOut)); err != nil {
		return err
	}
	a.report = &objectsReport{APIVersion: "v1", Kind: "List", Items: objects}
	text, err := cluster.AsYAML(objects)
	a.print(text)
	return err
}
