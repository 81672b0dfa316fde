package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/outfit/outfit/internal/kube"
)

// Edit is a change to a ConfigMap. It is worked out anew from each read.
type Edit struct {
	name    string
	creates bool
	// apply changes the ConfigMap and describes that, in no lines if there is nothing to do.
	apply func(*corev1.ConfigMap) (lines []string, _ error)
}

func (c *Cluster) try(ctx context.Context, e Edit) (before, after *corev1.ConfigMap, lines []string, err error) {
	before, err = c.configMap(ctx, e.name)
	if err != nil && (!e.creates || !errors.Is(err, errMissing)) {
		return nil, nil, nil, err
	}
	after = before.DeepCopy()
	lines, err = e.apply(after)
	if err != nil {
		err = fmt.Errorf("the ConfigMap kube-system/%s: %w", e.name, err)
	}
	return before, after, lines, err
}

// Plan describes an edit, and writes nothing.
func (c *Cluster) Plan(ctx context.Context, e Edit) ([]string, error) {
	_, _, lines, err := c.try(ctx, e)
	return lines, err
}

// Apply writes an edit, and reads it back.
func (c *Cluster) Apply(ctx context.Context, e Edit) error {
	var before, after *corev1.ConfigMap
	var lines []string
	err := kube.UntilNoConflict(ctx, func() (err error) {
		before, after, lines, err = c.try(ctx, e)
		switch {
		case err != nil || len(lines) == 0:
			return err
		case before.ResourceVersion == "":
			return kube.Create(ctx, c.Client, configMaps, after)
		default:
			return kube.Patch(ctx, c.Client, configMaps+"/"+e.name, before, after)
		}
	})
	if err != nil || len(lines) == 0 {
		return err
	}
	// Someone else may have edited it since, so check only that this edit has nothing left to do.
	stored, _, left, err := c.try(ctx, e)
	if err == nil && len(left) > 0 && !maps.Equal(stored.Data, after.Data) {
		return fmt.Errorf("the ConfigMap kube-system/%s was written, but doesn't read back so; a webhook or another program changes it", e.name)
	}
	return err
}

// difference returns a line for each item that goes or comes.
func difference[T fmt.Stringer](kind string, before, after []T) (lines []string) {
	var added []string
	for _, item := range after {
		added = append(added, item.String())
	}
	for _, item := range before {
		if at := slices.Index(added, item.String()); at >= 0 {
			added = slices.Delete(added, at, at+1)
		} else {
			lines = append(lines, fmt.Sprintf("- %s %s", kind, item))
		}
	}
	for _, item := range added {
		lines = append(lines, fmt.Sprintf("+ %s %s", kind, item))
	}
	return lines
}
