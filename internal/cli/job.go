package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/operate"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
)

type jobsReport struct {
	Jobs []inventory.NodeJob `json:"jobs"`
	failure
}

type jobRunReport struct {
	Node string          `json:"node"`
	ID   string          `json:"id"`
	Run  resource.JobRun `json:"run"`
	failure
}

func (a *app) jobCommand() *cobra.Command {
	command := group("job", "List scheduled jobs, and run one now")
	command.AddCommand(&cobra.Command{
		Use:     "list [NODE...]",
		Short:   "List the nodes' jobs, with their last and next runs",
		Example: "  outfit job list\n  outfit job list web1 --json",
		RunE:    func(command *cobra.Command, names []string) error { return a.listJobs(command.Context(), names) },
	}, &cobra.Command{
		Use:   "run NODE MODULE.ID",
		Short: "Run a job now, and wait for it",
		Long: "Run a job now, just as its timer would, and wait for it. It runs as the node has it, and goes on\n" +
			"if you interrupt this command. `outfit logs` has its output.",
		Example: "  outfit job run web1 shop.digest",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return a.runJob(command.Context(), args[0], args[1])
		},
	})
	return command
}

func (a *app) listJobs(ctx context.Context, names []string) error {
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	jobs, err := inventory.Jobs(ctx, f, names)
	a.report = &jobsReport{Jobs: orEmpty(jobs)}
	if len(jobs) > 0 {
		a.print(jobsText(jobs))
	} else if err == nil {
		a.print("No job has been applied.\n")
	}
	return err
}

func jobsText(jobs []inventory.NodeJob) string {
	rows := []string{"NODE\tJOB\tSCHEDULE\tSTATE\tLAST\tNEXT\n"}
	for _, job := range jobs {
		last := "-"
		if job.Running != nil {
			last = job.Running.Started.Format(time.RFC3339) + " " + outcomeOfRun(*job.Running)
		} else if job.Last != nil {
			last = job.Last.Started.Format(time.RFC3339) + " " + outcomeOfRun(*job.Last)
		}
		next := "-"
		if job.RunsOn != "" {
			next = "left to " + job.RunsOn
		} else if !job.Next.IsZero() {
			next = job.Next.Format(time.RFC3339)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s %s\t%s\t%s\t%s\n", job.Node, job.ID, job.Schedule, job.Zone(), job.State, last, next))
	}
	return aligned(rows)
}

func outcomeOfRun(run resource.JobRun) string {
	if run.Ended.IsZero() {
		return string(run.Outcome)
	}
	return fmt.Sprintf("%s in %s", run.Outcome, run.Ended.Sub(run.Started).Round(time.Second))
}

func (a *app) runJob(ctx context.Context, node, named string) error {
	target, err := targetOf(named)
	if err != nil || target.ID == "" {
		return fault.WithHint(fault.Invalid.Errorf("%q is not MODULE.ID", named), "`outfit job list` names the jobs")
	}
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	run, err := operate.RunJob(ctx, f, node, target)
	if err != nil {
		return err
	}
	a.report = &jobRunReport{Node: node, ID: named, Run: run}
	if run.Outcome != resource.JobPassed {
		failed := fmt.Errorf("the job %s failed on %s: %s", named, node, run.Error)
		return fault.WithHint(failed, fmt.Sprintf("`outfit logs %s %s` has all its output", node, named))
	}
	a.printf("The job %s on %s %s.\n", named, node, outcomeOfRun(run))
	return nil
}
