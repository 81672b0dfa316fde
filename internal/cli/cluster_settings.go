package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/kube/cluster"
	"github.com/outfit/outfit/internal/kube/kubeadm"
	"github.com/outfit/outfit/internal/node/attestation"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

const reissueHint = "The API server's certificates still need reissuing. On each control-plane node, move /etc/kubernetes/pki/apiserver.crt and .key away,\n" +
	"run `kubeadm init phase certs apiserver --config FILE` with the new configuration, and restart the API server.\n"

type editReport struct {
	Changes []string `json:"changes"`
	Written bool     `json:"written"`
	failure
}

type sansReport struct {
	SANs []string `json:"sans"`
	failure
}

type kubeadmReport struct {
	Args    []kubeadm.Arg    `json:"args"`
	Volumes []kubeadm.Volume `json:"volumes"`
	failure
}

type attestationReport struct {
	attestation.Config
	failure
}

func indented(lines []string) (text string) {
	for _, line := range lines {
		text += "  " + line + "\n"
	}
	return text
}

// edit shows a plan, asks unless yes, writes, and says what is left to do.
func (a *app) edit(ctx context.Context, c *cluster.Cluster, e cluster.Edit, yes bool, next string) error {
	lines, err := c.Plan(ctx, e)
	if err != nil {
		return err
	}
	report := &editReport{Changes: orEmpty(lines)}
	a.report = report
	if len(lines) == 0 {
		a.print("There is nothing to change.\n")
		return nil
	}
	plan := heading(c) + indented(lines)
	a.print(plan)
	if !yes {
		if err := a.confirm(ctx, plan, "Write this?", "written"); err != nil {
			return err
		}
	}
	if err := c.Apply(ctx, e); err != nil {
		return err
	}
	report.Written = true
	a.print("Written. " + next)
	return nil
}

func (a *app) sansCommand() *cobra.Command {
	command := group("sans", "List and add names for the API server's certificate")
	command.AddCommand(&cobra.Command{
		Use:     "list",
		Short:   "List the extra SANs in kubeadm's configuration",
		Args:    cobra.NoArgs,
		Example: "  outfit cluster sans list",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, _ *project.Project, _ []string) error {
			configuration, err := c.Kubeadm(ctx)
			if err != nil {
				return err
			}
			a.report = &sansReport{SANs: configuration.SANs()}
			for _, san := range configuration.SANs() {
				a.print(san + "\n")
			}
			return nil
		}),
	}, &cobra.Command{
		Use:     "add NAME...",
		Short:   "Add DNS names or IP addresses, without asking",
		Args:    cobra.MinimumNArgs(1),
		Example: "  outfit cluster sans add api.example.com 192.0.2.10",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, _ *project.Project, names []string) error {
			sans := make([]kubeadm.SAN, len(names))
			for i, name := range names {
				if err := sans[i].UnmarshalText([]byte(name)); err != nil {
					return fault.Invalid.Errorf("%w", err)
				}
			}
			return a.edit(ctx, c, cluster.AddSANs(sans), true, reissueHint)
		}),
	})
	return command
}

func (a *app) kubeadmCommand() *cobra.Command {
	var change cluster.APIServerChange
	var args, volumes []string
	var yes bool
	command := &cobra.Command{
		Use:     "kubeadm",
		Short:   "Show, set or remove the API server's extra arguments and volumes",
		Args:    cobra.NoArgs,
		Example: "  outfit cluster kubeadm --set-arg audit-log-path=/var/log/audit/api.log --set-volume audit=/var/log/audit:/var/log/audit",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, _ *project.Project, _ []string) error {
			if len(args)+len(volumes)+len(change.RemoveArgs)+len(change.RemoveVolumes) == 0 {
				return a.showKubeadm(ctx, c)
			}
			if err := change.Read(args, volumes); err != nil {
				return fault.Invalid.Errorf("%w", err)
			}
			return a.edit(ctx, c, change.Edit(), yes,
				"API servers take it up at the next upgrade, or with `kubeadm upgrade node phase control-plane` on each control-plane node.\n")
		}),
	}
	command.Flags().StringArrayVar(&args, "set-arg", nil, "leave one argument of that name, as `NAME=VALUE`; may be repeated")
	command.Flags().StringArrayVar(&change.RemoveArgs, "remove-arg", nil, "remove every argument of that `name`; may be repeated")
	command.Flags().StringArrayVar(&volumes, "set-volume", nil, "leave one volume of that name, as `NAME=HOSTPATH:MOUNTPATH[:ro,TYPE]`; may be repeated")
	command.Flags().StringArrayVar(&change.RemoveVolumes, "remove-volume", nil, "remove every volume of that `name`; may be repeated")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	return command
}

func (a *app) showKubeadm(ctx context.Context, c *cluster.Cluster) error {
	configuration, err := c.Kubeadm(ctx)
	if err != nil {
		return err
	}
	report := &kubeadmReport{Args: configuration.Args(), Volumes: configuration.Volumes()}
	text := ""
	for _, arg := range report.Args {
		text += "argument " + arg.String() + "\n"
	}
	for _, volume := range report.Volumes {
		text += "volume " + volume.String() + "\n"
	}
	a.report = report
	a.print(cmp.Or(text, "The API server has no extra arguments or volumes.\n"))
	return nil
}

func (a *app) clusterAttestationCommand() *cobra.Command {
	const kept = "The configuration before it, if there was one, is kept for `outfit cluster attestation restore`.\n"
	var yes bool
	apply := &cobra.Command{
		Use:     "apply FILE",
		Short:   "Store an attestation configuration, and keep the last as the backup",
		Args:    cobra.ExactArgs(1),
		Example: "  outfit cluster attestation apply cluster.attestation.json",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, _ *project.Project, args []string) error {
			here := &project.Project{Layout: project.Layout{Folder: project.FromHere(".")}}
			config, err := here.ReadAttestation(spec.LocalPath(args[0]))
			if err != nil {
				return err
			}
			return a.edit(ctx, c, cluster.ApplyAttestation(config), yes, kept)
		}),
	}
	restore := &cobra.Command{
		Use:     "restore",
		Short:   "Swap the stored attestation configuration and its backup",
		Args:    cobra.NoArgs,
		Example: "  outfit cluster attestation restore",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, _ *project.Project, _ []string) error {
			config, err := c.Attestation(ctx, true)
			if err != nil {
				return err
			}
			return a.edit(ctx, c, cluster.ApplyAttestation(config), yes, kept)
		}),
	}
	apply.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	restore.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	command := group("attestation", "Show, store and restore the cluster's attestation configuration")
	command.AddCommand(&cobra.Command{
		Use:     "get",
		Short:   "Print the stored attestation configuration",
		Args:    cobra.NoArgs,
		Example: "  outfit cluster attestation get > cluster.attestation.json",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, _ *project.Project, _ []string) error {
			config, err := c.Attestation(ctx, false)
			if err == nil {
				a.report = &attestationReport{Config: config}
				a.print(string(config.Encode()))
			}
			return err
		}),
	}, apply, restore)
	return command
}
