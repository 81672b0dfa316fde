package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// NodeJob is a job on a node.
type NodeJob struct {
	Node spec.Name `json:"node"`
	protocol.Job
}

// Jobs returns those of the named nodes, or of all. With an error for nodes that can't be asked, it still returns the rest.
func Jobs(ctx context.Context, f *fleet.Fleet, names []string) ([]NodeJob, error) {
	targets, err := f.Project.Nodes(names)
	if err != nil {
		return nil, err
	}
	found := make([][]NodeJob, len(targets))
	errs := parallel.Map(targets, fleet.ParallelNodes, func(name spec.Name) (err error) {
		found[slices.Index(targets, name)], err = jobsOn(ctx, f, name)
		return fleet.NodeError(name, err)
	})
	return slices.Concat(found...), errors.Join(errs...)
}

func jobsOn(ctx context.Context, f *fleet.Fleet, name spec.Name) ([]NodeJob, error) {
	client, err := f.Connect(ctx, name, ssh.Options{UnlessFresh: true})
	if errors.Is(err, ssh.ErrFresh) && !f.Project.State.Nodes[name].Enrolled() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer client.Close()
	jobs, err := client.Jobs(ctx)
	var named []NodeJob
	for _, job := range jobs {
		named = append(named, NodeJob{name, job})
	}
	return named, err
}

// jobProblems names each job that has failed or is overdue.
func (s NodeStatus) jobProblems() []string {
	var problems []string
	for _, job := range s.Jobs {
		switch job.State {
		case protocol.JobFailed:
			problems = append(problems, fmt.Sprintf("%s has failed on %s", jobTitle(job.ID), s.Name))
		case protocol.JobOverdue:
			problems = append(problems, fmt.Sprintf("%s is overdue on %s", jobTitle(job.ID), s.Name))
		case protocol.JobOK, protocol.JobRunning, protocol.JobStandby:
		}
	}
	return problems
}

func jobTitle(id string) string {
	if module, isBackup := resource.BackedUpBy(id); isBackup {
		return "the backup of " + module
	}
	if module, verifies := resource.VerifiedBy(id); verifies {
		return "the verification of the backup of " + module
	}
	return "the job " + id
}

// jobsThatNobodyRuns names each `once` job that is left to a copy which doesn't have it, as after an apply of some nodes only.
func (s FleetStatus) jobsThatNobodyRuns() []string {
	runs := map[string]bool{}
	asked := map[string]bool{}
	for _, node := range s.Nodes {
		asked[string(node.Name)] = node.State != Unknown && node.State != Deleted
		for _, job := range node.Jobs {
			runs[string(node.Name)+"/"+job.ID] = job.State != protocol.JobStandby
		}
	}
	var problems []string
	for _, node := range s.Nodes {
		for _, job := range node.Jobs {
			runner, _, _ := strings.Cut(job.RunsOn, "/")
			_, id := resource.SplitID(job.ID)
			if asked[runner] && !runs[job.RunsOn+"."+id] {
				problems = append(problems, fmt.Sprintf(
					"%s leaves the job %s to %s, which doesn't run it; apply both nodes", node.Name, job.ID, job.RunsOn))
			}
		}
	}
	return problems
}

// noteJobs finds a node outdated if it leaves a `once` job to one that the project no longer has.
func (s *NodeStatus) noteJobs(jobs []protocol.Job, nodes map[spec.Name]spec.Node) {
	s.Jobs = jobs
	for _, job := range jobs {
		runner, _, _ := strings.Cut(job.RunsOn, "/")
		if _, inProject := nodes[spec.Name(runner)]; runner != "" && !inProject {
			s.State = worse(s.State, Outdated)
			s.Notes = append(s.Notes, fmt.Sprintf("it leaves the job %s to %s, which has left the project; apply it", job.ID, runner))
		}
	}
}
