package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/cluster"
	"github.com/outfit/outfit/internal/project"
)

const backupsFolder = "cluster-backups"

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
		Use: "backup", Short: "Save every CRD and its objects to files", Args: cobra.NoArgs,
		Example: "  outfit cluster backup -o before-upgrade",
		RunE: a.withCluster(func(ctx context.Context, c *cluster.Cluster, p *project.Project, _ []string) error {
			made, err := a.backUp(ctx, c, p, folder)
			a.report = &backupReport{Backup: made}
			return err
		}),
	}
	backup.Flags().StringVarP(&folder, "output", "o", "", "a new `folder` (default one in "+backupsFolder+")")
	command.AddCommand(&cobra.Command{
		Use: "status", Short: "Show the target versions, each node's, and what holds an upgrade up",
		Example: "  outfit cluster status --context prod", Args: cobra.NoArgs, RunE: a.withCluster(a.clusterStatus),
	}, a.upgradeCommand(), a.sansCommand(), a.kubeadmCommand(), a.clusterAttestationCommand(), backup)
	return command
}

func (a *app) withCluster(work onCluster) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		p, err := a.openIfAny(command.Context(), a.withoutModules, project.GateFlags{})
		if err != nil {
			return err
		}
		c, err := cluster.Open(kube.Target{Kubeconfig: a.target.Kubeconfig, Context: cmp.Or(a.target.Context, p.Spec.Cluster.Context)}, a.progress)
		if err != nil {
			return err
		}
		return work(command.Context(), c, p, args)
	}
}

func (a *app) backUp(ctx context.Context, c *cluster.Cluster, p *project.Project, folder string) (*cluster.Backup, error) {
	if folder = project.FromHere(folder); folder == "" {
		name := strings.Map(func(r rune) rune { return map[bool]rune{true: '-', false: r}[strings.ContainsRune(`/\:`, r)] }, c.Context)
		folder = filepath.Join(p.Folder, backupsFolder, fmt.Sprintf("%.100s-%s", name, time.Now().UTC().Format("20060102T150405.000Z")))
	}
	made, err := c.Backup(ctx, folder)
	if err == nil {
		a.printf("Saved %s and %s to %s.\n", text.Count(made.CRDs, "CRD"), text.Count(made.Objects, "object"), made.Folder)
	}
	return made, err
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
	a.print(heading(c) + aligned([]string{
		"  control plane:\t" + s.ControlPlane + "\n", "  target Kubernetes:\t" + cmp.Or(s.Kubernetes, "none") + "\n",
		"  target image:\t" + cmp.Or(strings.TrimSpace(s.ImageVersion+" "+s.Image), "none") + "\n", "  upgrade:\t" + progress + "\n",
	}) + "\n")
	rows := []string{"NODE\tROLE\tKUBELET\tIMAGE\tSTATE\n"}
	for _, n := range s.Nodes {
		state := string(n.State) + map[bool]string{false: ", not ready"}[n.Ready] + map[bool]string{true: ", cordoned"}[n.Cordoned]
		role := map[bool]string{true: "control-plane", false: "worker"}[n.ControlPlane]
		rows = append(rows, strings.Join([]string{n.Name, role, cmp.Or(n.Kubelet, "-"), cmp.Or(n.ImageVersion, "-"), state}, "\t")+"\n")
	}
	a.print(aligned(rows))
	return nil
}
