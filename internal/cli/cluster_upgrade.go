package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/kube/cluster"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/project"
)

type upgradeReport struct {
	*cluster.Upgrade
	failure
}

type upgradeFlags struct {
	cluster.UpgradeFlags
	backup      string
	noWait, yes bool
}

func (a *app) upgradeCommand() *cobra.Command {
	var f upgradeFlags
	command := &cobra.Command{
		Use:   "upgrade",
		Short: "Validate an upgrade of Kubernetes and the node image, start it, and follow it",
		Args:  cobra.NoArgs,
		Example: "  outfit cluster upgrade --kubernetes v1.34.3\n" +
			"  outfit cluster upgrade --image v2.3.0 --reference registry.example.com/os:2.3.0",
	}
	command.RunE = a.withCluster(func(ctx context.Context, c *cluster.Cluster, p *project.Project, _ []string) error {
		if command.Flags().Changed("budget") && f.Budget < 1 {
			return fault.Invalid.Errorf("--budget is 1 or more")
		}
		return a.upgradeCluster(ctx, c, p, f)
	})
	flags := command.Flags()
	flags.StringVar(&f.Kubernetes, "kubernetes", "", "the `version` of Kubernetes")
	flags.StringVar(&f.Components, "components", "", "a `file` with a list like cluster.components (default the official ones)")
	flags.StringVar(&f.Releases, "releases", "", "the `URL` of the official components (default "+upgrade.OfficialReleases+")")
	flags.StringVar(&f.Image, "image", "", "the `version` of the node image")
	flags.StringVar(&f.Reference, "reference", "", "the node image's `reference`, in place of a catalogue")
	flags.StringVar(&f.Catalogue, "catalogue", "", "the `URL` of the node images' catalogue")
	flags.StringVar(&f.Provider, "provider", "", "the `provider` to look for in the catalogue")
	flags.StringVar(&f.Variant, "variant", "", "the attestation `variant` to look for in the catalogue")
	flags.StringVar(&f.Region, "region", "", "the `region` to look for in the catalogue")
	flags.StringVar(&f.ImageCommand, "image-command", "", "the `command` that is given the reference, and switches a node to it (default bootc switch)")
	flags.IntVar(&f.Budget, "budget", 0, "upgrade this `number` of workers at once")
	flags.BoolVar(&f.SkipKubernetes, "skip-kubernetes", false, "leave Kubernetes as it is")
	flags.BoolVar(&f.SkipImage, "skip-image", false, "leave the node image, and the attestation that goes with it, as they are")
	flags.BoolVar(&f.Force, "force", false, "override the version rule, and an upgrade that is under way")
	flags.BoolVar(&f.Retry, "retry", false, "try the nodes that failed again")
	flags.StringVar(&f.backup, "backup", "", "a new `folder` for the backup (default one in "+cluster.DefaultBackupsFolder+")")
	flags.BoolVar(&f.noWait, "no-wait", false, "don't follow the rollout")
	flags.BoolVarP(&f.yes, "yes", "y", false, "don't ask")
	return command
}

func (a *app) upgradeCluster(ctx context.Context, c *cluster.Cluster, p *project.Project, f upgradeFlags) error {
	target, err := f.Target(p, a.gate)
	if err != nil {
		return err
	}
	u, err := c.PlanUpgrade(ctx, target)
	if err != nil {
		return err
	}
	a.report = &upgradeReport{Upgrade: u}
	plan := heading(c) + upgradeText(u)
	a.print(plan)
	if a.json {
		for _, override := range slices.Concat(u.Kubernetes.Overrides, u.Image.Overrides) {
			a.progress.Warn("--force overrides that " + override)
		}
	}
	ending, err := c.Run(ctx, u, cluster.RunOptions{
		Confirm: func() error {
			if f.yes {
				return nil
			}
			return a.confirm(ctx, plan, "Go ahead?", "written")
		},
		BackupFolder: f.backup,
		NoWait:       f.noWait,
		OnBackup:     a.showBackup,
		OnNewSANs:    func() { a.print(reissueHint) },
	})
	switch ending {
	case cluster.NothingToDo:
		a.print("No node needs upgrading.\n")
	case cluster.LeftToOperator:
		a.print("The operator takes it from here; `outfit cluster status` shows how far it is.\n")
	case cluster.Finished:
		a.print("Every node is up to date.\n")
	case cluster.Stopped:
	}
	return err
}

func upgradeText(u *cluster.Upgrade) string {
	var programs []string
	for _, c := range u.Components {
		programs = append(programs, c.InstallPath)
	}
	slices.Sort(programs)
	return decisionText("Kubernetes", u.Kubernetes, "installs "+text.Some(slices.Compact(programs))) +
		decisionText("node image", u.Image, "reboots into "+u.Reference) + indented(u.Changes)
}

func decisionText(name string, h upgrade.TargetDecision, step string) string {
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
