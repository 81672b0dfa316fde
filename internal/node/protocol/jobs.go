package protocol

import (
	"context"
	"errors"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
)

// JobState sums up a job.
type JobState string

// The states. A job that has failed stays so until a run passes, also while one is under way.
const (
	JobOK      JobState = "ok"
	JobRunning JobState = "running"
	JobFailed  JobState = "failed"
	JobOverdue JobState = "overdue"
	// JobStandby is a `once` job that another copy of its module runs.
	JobStandby JobState = "standby"
)

// Job is how one of a node's jobs stands, by the node's own clock.
type Job struct {
	ID string `json:"id"`
	resource.Timetable
	State JobState `json:"state"`
	// Problem is set if it has failed or is overdue.
	Problem string `json:"problem,omitempty"`
	RunsOn  string `json:"runs_on,omitempty"`
	// Repository is where its backups go, if it is for those.
	Repository string `json:"repository,omitempty"`
	// Running is the run that is under way, and Last the latest that has ended.
	Running *resource.JobRun `json:"running,omitempty"`
	Last    *resource.JobRun `json:"last,omitempty"`
	// Next is zero if its timer doesn't run.
	Next time.Time `json:"next,omitzero"`
}

// Jobs returns the node's jobs.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	report, err := c.report(ctx, Request{Jobs: true})
	return report.Jobs, err
}

// RunJob starts a job, and returns its run once that has ended. The run outlasts the connection.
func (c *Client) RunJob(ctx context.Context, target Target, onEvent func(Event)) (resource.JobRun, error) {
	reply, err := c.call(ctx, Request{RunJob: &target}, onEvent)
	if err != nil {
		return resource.JobRun{}, err
	}
	if reply.JobRun == nil {
		return resource.JobRun{}, errors.New("the agent didn't say how the run ended")
	}
	return *reply.JobRun, nil
}
