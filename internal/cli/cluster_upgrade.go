package cli

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube/cluster"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

type upgradeReport struct {
	*cluster.Upgrade
	failure
}

// upgradeFlags come before the project's `cluster` block.
type upgradeFlags struct {
	kubernetes, components, releases                       string
	image, reference, catalogue, provider, variant, region string
	command, backup                                        string
	budget                                                 int
	skipImage, skipKubernetes, force, retry, noWait, yes   bool
}

func (a *app) upgradeCommand() *cobra.Command {
	var f upgradeFlags
	command := &cobra.Command{
		Use: "upgrade", Short: "Validate an upgrade of Kubernetes and the node image, start it, and follow it", Args: cobra.NoArgs,
		Example: "  outfit cluster upgrade --kubernetes v1.34.3\n  outfit cluster upgrade --image v2.3.0 --reference registry.example.com/os:2.3.0",
	}
	command.RunE = a.withCluster(func(ctx context.Context, c *cluster.Cluster, p *project.Project, _ []string) error {
		if command.Flags().Changed("budget") && f.budget < 1 {
			return fault.Invalid.Errorf("--budget is 1 or more")
		}
		aim := cluster.Aim{Cluster: p.Spec.Cluster, Force: f.force, Retry: f.retry, Project: p, Gate: a.gate}
		if aim.Budget = cmp.Or(f.budget, aim.Budget); !f.retry && f.kubernetes+f.image == "" && f.budget == 0 && p.Spec.Cluster.Source == nil {
			return fault.WithHint(fault.Invalid.Errorf("there is no target"), "pass --kubernetes or --image, or give the project a cluster block")
		} else if err := errors.Join(f.aimKubernetes(&aim.Cluster), f.aimImage(&aim.Cluster)); err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
		return a.upgradeCluster(ctx, c, aim, f)
	})
	flags := command.Flags()
	flags.StringVar(&f.kubernetes, "kubernetes", "", "the `version` of Kubernetes")
	flags.StringVar(&f.components, "components", "", "a `file` with a list like cluster.components (default the official ones)")
	flags.StringVar(&f.releases, "releases", "", "the `URL` of the official components (default "+upgrade.OfficialReleases+")")
	flags.StringVar(&f.image, "image", "", "the `version` of the node image")
	flags.StringVar(&f.reference, "reference", "", "the node image's `reference`, in place of a catalogue")
	flags.StringVar(&f.catalogue, "catalogue", "", "the `URL` of the node images' catalogue")
	flags.StringVar(&f.provider, "provider", "", "the `provider` to look for in the catalogue")
	flags.StringVar(&f.variant, "variant", "", "the attestation `variant` to look for in the catalogue")
	flags.StringVar(&f.region, "region", "", "the `region` to look for in the catalogue")
	flags.StringVar(&f.command, "image-command", "", "the `command` that is given the reference, and switches a node to it (default bootc switch)")
	flags.IntVar(&f.budget, "budget", 0, "upgrade this `number` of workers at once")
	flags.BoolVar(&f.skipKubernetes, "skip-kubernetes", false, "leave Kubernetes as it is")
	flags.BoolVar(&f.skipImage, "skip-image", false, "leave the node image, and the attestation that goes with it, as they are")
	flags.BoolVar(&f.force, "force", false, "override the version rule, and an upgrade that is under way")
	flags.BoolVar(&f.retry, "retry", false, "try the nodes that failed again")
	flags.StringVar(&f.backup, "backup", "", "a new `folder` for the backup (default one in "+backupsFolder+")")
	flags.BoolVar(&f.noWait, "no-wait", false, "don't follow the rollout")
	flags.BoolVarP(&f.yes, "yes", "y", false, "don't ask")
	return command
}

// setFlag reads a flag's value into a key's place, if it was given.
func setFlag(into encoding.TextUnmarshaler, name, value string) error {
	if value == "" {
		return nil
	} else if err := into.UnmarshalText([]byte(value)); err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	return nil
}

func (f upgradeFlags) aimKubernetes(aim *spec.Cluster) error {
	stated := aim.Kubernetes
	if err := errors.Join(setFlag(&aim.Kubernetes, "kubernetes", f.kubernetes), setFlag(&aim.Releases, "releases", f.releases)); err != nil {
		return err
	}
	switch {
	case f.skipKubernetes:
		aim.Kubernetes = version.Version{}
	case f.components+f.releases != "" && aim.Kubernetes.IsZero(), f.components != "" && f.releases != "":
		return errors.New("either --components or --releases goes with a version of Kubernetes")
	case f.releases != "":
		aim.Components = nil
	case f.components != "":
		data, err := project.ReadFile(project.FromHere(f.components), f.components)
		if err == nil {
			aim.Components, err = spec.ParseComponents(f.components, data)
		}
		return err
	case len(aim.Components) > 0 && aim.Kubernetes != stated:
		return fmt.Errorf("cluster.components are those of %s; for %s pass --components or --releases", upgrade.Text(stated), upgrade.Text(aim.Kubernetes))
	}
	return nil
}

func (f upgradeFlags) aimImage(aim *spec.Cluster) error {
	image, stated := &aim.Image, aim.Image
	if f.reference != "" {
		*image = spec.ClusterImage{Version: image.Version, Command: image.Command, Reference: f.reference}
	} else if f.catalogue != "" {
		image.Reference = ""
	}
	image.Provider, image.Variant, image.Region = cmp.Or(f.provider, image.Provider), cmp.Or(f.variant, image.Variant), cmp.Or(f.region, image.Region)
	if strings.TrimSpace(f.command) != "" {
		image.Command = spec.Command{"sh", "-c", f.command}
	}
	switch err := errors.Join(setFlag(&image.Version, "image", f.image), setFlag(&image.Catalogue, "catalogue", f.catalogue)); {
	case err != nil:
		return err
	case f.skipImage:
		aim.Image, aim.Attestation = spec.ClusterImage{}, ""
		return nil
	case image.Version.Version.IsZero() && f.reference+f.catalogue+f.provider+f.variant+f.region+f.command == "":
		return nil
	case image.Reference != "" && f.reference == "" && image.Version != stated.Version:
		return fmt.Errorf("cluster.image.reference is that of %s; for %s pass --reference", stated.Version, image.Version)
	default:
		return image.Check()
	}
}

func (a *app) upgradeCluster(ctx context.Context, c *cluster.Cluster, aim cluster.Aim, f upgradeFlags) error {
	u, err := c.PlanUpgrade(ctx, aim)
	if err != nil {
		return err
	}
	a.report = &upgradeReport{Upgrade: u}
	plan := heading(c) + upgradeText(u)
	if a.print(plan); a.json {
		for _, override := range slices.Concat(u.Kubernetes.Overrides, u.Image.Overrides) {
			a.progress.Warn("--force overrides that " + override)
		}
	}
	if !u.Idle() {
		if err := a.startUpgrade(ctx, c, aim.Project, u, plan, f); err != nil {
			return errors.Join(err, u.Refusal())
		}
	}
	switch {
	case u.Refuses() && !u.Written:
	case !u.UnderWay:
		a.print("No node needs upgrading.\n")
	case f.noWait:
		a.print("The operator takes it from here; `outfit cluster status` shows how far it is.\n")
	default:
		if err := c.Follow(ctx); err != nil {
			return errors.Join(u.Refusal(), err)
		}
		u.UnderWay = false
		a.print("Every node is up to date.\n")
	}
	return u.Refusal()
}

func (a *app) startUpgrade(ctx context.Context, c *cluster.Cluster, p *project.Project, u *cluster.Upgrade, plan string, f upgradeFlags) error {
	if !f.yes {
		if err := a.confirm(ctx, plan, "Go ahead?", "written"); err != nil {
			return err
		}
	}
	if u.Writes() || f.backup != "" {
		made, err := a.backUp(ctx, c, p, f.backup)
		if err != nil {
			return fmt.Errorf("%w\nnothing was written", err)
		}
		u.Backup = made.Folder
	}
	err := c.Write(ctx, u)
	if err == nil && u.Written && slices.ContainsFunc(u.Changes, func(line string) bool { return strings.HasPrefix(line, "+ SAN ") }) {
		a.print(reissue)
	}
	return err
}

func upgradeText(u *cluster.Upgrade) string {
	var programs []string
	for _, c := range u.Components {
		programs = append(programs, c.InstallPath)
	}
	return halfText("Kubernetes", u.Kubernetes, "installs "+text.Some(slices.Compact(slices.Sorted(slices.Values(programs))))) +
		halfText("node image", u.Image, "reboots into "+u.Reference) + indented(u.Changes)
}

func halfText(name string, h upgrade.Half, step string) string {
	switch h.Outcome {
	case upgrade.Skipped:
		return fmt.Sprintf("  %s: skipped\n", name)
	case upgrade.Current:
		return fmt.Sprintf("  %s: the target is %s already\n", name, h.To)
	case upgrade.Refused:
		return fmt.Sprintf("  %s: %s is refused\n", name, h.To)
	default:
		text := fmt.Sprintf("  ~ %s %s -> %s: each node is drained, and %s\n", name, cmp.Or(h.From, "(unknown)"), h.To, step)
		for _, override := range h.Overrides {
			text += "    --force overrides that " + override + "\n"
		}
		return text
	}
}
