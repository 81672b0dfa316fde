package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/cluster"
	"github.com/outfit/outfit/internal/project"
)

type clusterStatusReport struct {
	*cluster.Status
	failure
}

type backupReport struct {
	*cluster.Backup
	failure
}

// onCluster is a command's work, on the cluster that the flags or the project choose.
type onCluster func(ctx context.Context, c *cluster.Cluster, p *project.Project, args []string) error

func (a *app) clusterCommand() *cobra.Command {
	command := group("cluster", "Upgrade a Kubernetes cluster, and change its kubeadm and attestation settings")
	command.PersistentFlags().StringVar(&a.target.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default $KUBECONFIG, or ~/.kube/config)")
	command.PersistentFlags().StringVar(&a.target.Context, "context", "", "the kubeconfig's `context` (default cluster.context, or its current one)")
	var folder string
	backup := &cobra.Command{
		Use:     "backup",
		Short:   "Save every CRD and its objects to files",
		Args:    cobra.NoArgs,
		Example: "  outfit cluster backup -o before-upgrade",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, p *project.Project, _ []string) error {
			made, err := c.Backup(ctx, c.BackupFolder(p, folder))
			if err != nil {
				return err
			}
			a.report = &backupReport{Backup: made}
			a.showBackup(made)
			return nil
		}),
	}
	backup.Flags().StringVarP(&folder, "output", "o", "", "a new `folder` (default one in "+cluster.DefaultBackupsFolder+")")
	command.AddCommand(&cobra.Command{
		Use:     "status",
		Short:   "Show the target versions, each node's, and what holds an upgrade up",
		Example: "  outfit cluster status --context prod",
		Args:    cobra.NoArgs,
		RunE:    a.withCluster(a.clusterStatus),
	}, a.upgradeCommand(), a.sansCommand(), a.kubeadmCommand(), a.clusterAttestationCommand(), backup)
	return command
}

func (a *app) withCluster(work onCluster) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		p, err := a.openIfAny(command.Context(), a.withoutModules, project.GateFlags{})
		if err != nil {
			return err
		}
		target := kube.Target{Kubeconfig: a.target.Kubeconfig, Context: cmp.Or(a.target.Context, p.Spec.Cluster.Context)}
		c, err := cluster.Open(target, a.progress)
		if err != nil {
			return err
		}
		return work(command.Context(), c, p, args)
	}
}

func (a *app) showBackup(made *cluster.Backup) {
	a.printf("Saved %s and %s to %s.\n", text.Count(made.CRDs, "CRD"), text.Count(made.Objects, "object"), made.Folder)
}

func heading(c *cluster.Cluster) string { return fmt.Sprintf("Cluster %s (%s)\n", c.Context, c.Server) }

func (a *app) clusterStatus(ctx context.Context, c *cluster.Cluster, _ *project.Project, _ []string) error {
	s, err := c.Status(ctx)
	if err != nil {
		return err
	}
	a.report = &clusterStatusReport{Status: s}
	progress := "none is under way"
	if s.UnderWay {
		progress = "under way; " + strings.ReplaceAll(s.Message, "\n", "\n  ")
	}
	image := strings.TrimSpace(s.ImageVersion + " " + s.Image)
	summary := aligned([]string{
		tableRow("  control plane:", s.ControlPlane),
		tableRow("  target Kubernetes:", cmp.Or(s.Kubernetes, "none")),
		tableRow("  target image:", cmp.Or(image, "none")),
		tableRow("  upgrade:", progress),
	})
	a.print(heading(c) + summary + "\n")
	rows := []string{tableRow("NODE", "ROLE", "KUBELET", "IMAGE", "STATE")}
	for _, n := range s.Nodes {
		state := string(n.State)
		if !n.Ready {
			state += ", not ready"
		}
		if n.Cordoned {
			state += ", cordoned"
		}
		role := "worker"
		if n.ControlPlane {
			role = "control-plane"
		}
		rows = append(rows, tableRow(n.Name, role, cmp.Or(n.Kubelet, "-"), cmp.Or(n.ImageVersion, "-"), state))
	}
	a.print(aligned(rows))
	return nil
}
