package cluster

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// UpgradeTarget is what an upgrade is asked for.
type UpgradeTarget struct {
	// Cluster is the project's block with the flags applied, and without a part that is skipped.
	spec.Cluster
	Force, Retry bool
	Project      *project.Project
	// Gate reaches the components and the catalogue.
	Gate *gate.Gate
}

// UpgradeFlags override the project's `cluster` block. A zero value leaves its key as it is.
type UpgradeFlags struct {
	Kubernetes, Components, Releases          string
	Image, Reference, Catalogue, ImageCommand string
	Provider, Variant, Region                 string
	Budget                                    int
	SkipKubernetes, SkipImage                 bool
	Force, Retry                              bool
}

// Target lays the flags over a project's block, and refuses a mixture that makes no sense.
func (f UpgradeFlags) Target(p *project.Project, g *gate.Gate) (UpgradeTarget, error) {
	target := UpgradeTarget{Cluster: p.Spec.Cluster, Force: f.Force, Retry: f.Retry, Project: p, Gate: g}
	asksForAnything := f.Retry || f.Kubernetes != "" || f.Image != "" || f.Budget != 0
	if !asksForAnything && p.Spec.Cluster.Source == nil {
		return target, fault.WithHint(fault.Invalid.Errorf("there is no target"),
			"pass --kubernetes or --image, or give the project a cluster block")
	}
	target.Budget = cmp.Or(f.Budget, target.Budget)
	if err := errors.Join(f.overrideKubernetes(&target.Cluster), f.overrideImage(&target.Cluster)); err != nil {
		return target, fault.Invalid.Errorf("%w", err)
	}
	return target, nil
}

// setFromFlag parses a flag's value into a key, if the flag was given.
func setFromFlag(key encoding.TextUnmarshaler, flag, value string) error {
	if value == "" {
		return nil
	}
	if err := key.UnmarshalText([]byte(value)); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}

func (f UpgradeFlags) overrideKubernetes(block *spec.Cluster) error {
	configured := block.Kubernetes
	err := errors.Join(
		setFromFlag(&block.Kubernetes, "kubernetes", f.Kubernetes),
		setFromFlag(&block.Releases, "releases", f.Releases),
	)
	if err != nil {
		return err
	}
	namesSource := f.Components != "" || f.Releases != ""
	switch {
	case f.SkipKubernetes:
		block.Kubernetes = version.Version{}
	case namesSource && block.Kubernetes.IsZero(), f.Components != "" && f.Releases != "":
		return errors.New("either --components or --releases goes with a version of Kubernetes")
	case f.Releases != "":
		block.Components = nil
	case f.Components != "":
		data, err := project.ReadFile(project.FromHere(f.Components), f.Components)
		if err != nil {
			return err
		}
		block.Components, err = spec.ParseComponents(f.Components, data)
		return err
	case len(block.Components) > 0 && block.Kubernetes != configured:
		return fmt.Errorf("cluster.components are those of %s; for %s pass --components or --releases",
			upgrade.Text(configured), upgrade.Text(block.Kubernetes))
	}
	return nil
}

func (f UpgradeFlags) overrideImage(block *spec.Cluster) error {
	configured := block.Image.Version
	image := &block.Image
	if f.Reference != "" {
		*image = spec.ClusterImage{Version: image.Version, Command: image.Command, Reference: f.Reference}
	} else if f.Catalogue != "" {
		image.Reference = ""
	}
	image.Provider = cmp.Or(f.Provider, image.Provider)
	image.Variant = cmp.Or(f.Variant, image.Variant)
	image.Region = cmp.Or(f.Region, image.Region)
	if strings.TrimSpace(f.ImageCommand) != "" {
		image.Command = spec.Command{"sh", "-c", f.ImageCommand}
	}
	err := errors.Join(
		setFromFlag(&image.Version, "image", f.Image),
		setFromFlag(&image.Catalogue, "catalogue", f.Catalogue),
	)
	if err != nil {
		return err
	}
	describesImage := cmp.Or(f.Reference, f.Catalogue, f.Provider, f.Variant, f.Region, f.ImageCommand) != ""
	switch {
	case f.SkipImage:
		block.Image = spec.ClusterImage{}
		block.Attestation = ""
		return nil
	case image.Version.Version.IsZero() && !describesImage:
		return nil
	case image.Reference != "" && f.Reference == "" && image.Version != configured:
		return fmt.Errorf("cluster.image.reference is that of %s; for %s pass --reference", configured, image.Version)
	default:
		return image.Check()
	}
}
