package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret"
)

type nodesReport struct {
	Nodes []secret.Enrolment `json:"nodes"`
	failure
}

type forgetReport struct {
	*secret.Forgetting
	failure
}

func (a *app) nodeCommand() *cobra.Command {
	command := group("node", "List, rename and attest nodes, empty deleted ones, and forget lost ones")
	var yes bool
	forget := &cobra.Command{
		Use:   "forget NODE",
		Short: "Drop a node's keys, and have the credentials that it held minted anew",
		Long: "Drop a node's keys, and have the credentials that it held minted anew. It contacts no\n" +
			"node: the next apply enrols this one afresh, and changes the other ends.",
		Example: "  outfit node forget web1",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.forgetNode(command.Context(), spec.Name(args[0]), yes)
		},
	}
	forget.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask; needed without a terminal if a deleted node still has modules")
	command.AddCommand(&cobra.Command{
		Use:     "list",
		Short:   "List the nodes of the project and of its state",
		Example: "  outfit node list",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.listNodes(command.Context()) },
	}, a.renameNodeCommand(), a.emptyCommand(), forget, a.attestCommand())
	return command
}

// withState loads the project without its modules, so that a repository that is down can't keep a lost node trusted.
func (a *app) withState(ctx context.Context) (*project.Project, error) {
	if a.locked {
		return a.openAsLocked(ctx, a.withModules)
	}
	return project.WithState(a.folder)
}

func (a *app) listNodes(ctx context.Context) error {
	p, err := a.withState(ctx)
	if err != nil {
		return err
	}
	nodes := secret.Nodes(p)
	rows := []string{"NAME\tSTATE\tADDRESS\tOVERLAY\tCERTIFICATE ENDS\tKEY\n"}
	a.report = &nodesReport{Nodes: nodes}
	orDash := func(address netip.Addr) string {
		if !address.IsValid() {
			return "-"
		}
		return address.String()
	}
	for _, node := range nodes {
		status := "not enrolled"
		ends := "-"
		key := "-"
		if node.Enrolled {
			status, key = "enrolled", node.Key
		}
		if !node.InProject {
			status += ", not in the project"
		}
		if !node.Certificate.IsZero() {
			ends = node.Certificate.Format(time.DateOnly)
		}
		rows = append(rows, tableRow(string(node.Name), status, orDash(node.Address), orDash(node.Overlay), ends, key))
	}
	if len(nodes) == 0 {
		rows = []string{"The project has no nodes.\n"}
	}
	a.print(aligned(rows))
	return nil
}

func (a *app) forgetNode(ctx context.Context, name spec.Name, yes bool) error {
	p, err := a.withState(ctx)
	if err != nil {
		return err
	}
	forgetting, err := secret.Forget(p, name)
	if err != nil {
		return err
	}
	text := forgettingText(forgetting)
	running := slices.IndexFunc(p.DeletedNodes(), func(deleted project.DeletedNode) bool { return deleted.Name == name })
	if running >= 0 {
		text += stillRunningText(p.DeletedNodes()[running])
	}
	a.print(text)
	if !yes && (isTerminal(a.stdin) || running >= 0) {
		if err := a.confirm(ctx, text, "Forget it?", "forgotten"); err != nil {
			return err
		}
	}
	p.Warn = a.progress.Warn
	if err := forgetting.Save(p); err != nil {
		return err
	}
	a.report = &forgetReport{Forgetting: forgetting}
	a.printf("Forgot %s. Other nodes trust what it held until the next `outfit apply`; then commit %s.\n", name, state.Folder)
	return nil
}

func forgettingText(f *secret.Forgetting) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: its keys and its certificate are dropped\n", f.Node)
	for _, name := range f.Rotated {
		fmt.Fprintf(&out, "  rotated: %s\n", name)
	}
	for _, name := range f.Lost {
		fmt.Fprintf(&out, "  lost: %s; it has no escrow, or that goes with the node, so whatever needs it gets a new value\n", name)
	}
	for _, name := range f.Kept {
		if strings.HasPrefix(name, state.PasswordPrefix) || strings.HasPrefix(name, state.KeptForBackups(f.Node, "")) {
			fmt.Fprintf(&out, "  kept: %s, for its backups\n", name)
		} else {
			fmt.Fprintf(&out, "  kept: %s; replace it too if the machine may be in other hands\n", name)
		}
	}
	if !f.CertificateEnds.IsZero() {
		fmt.Fprintf(&out, "  not revoked: its certificate is good until %s; if the machine may be in other hands, delete %s/authority.json and apply all nodes\n",
			f.CertificateEnds.Format(time.DateOnly), state.Folder)
	}
	return out.String()
}
