package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/schedule"
)

// overdueAfter is how late a run may start.
const overdueAfter = 5 * time.Minute

// jobNamed returns a nil job if the node has none with the id.
func (n *node) jobNamed(id string) (resource.Resource, *resource.Job) {
	for _, r := range n.Record.Resources() {
		if job, isJob := r.Body.(*resource.Job); isJob && r.ID == id {
			return r, job
		}
	}
	return resource.Resource{}, nil
}

// jobsOf returns those of a module's jobs that a user has named.
func (n *node) jobsOf(target protocol.Target) []resource.Resource {
	return slices.DeleteFunc(n.Record.Resources(), func(r resource.Resource) bool {
		return !resource.Is[*resource.Job](r) || r.Module() != target.Module || target.ID != "" && r.ID != target.String()
	})
}

// loggedBy returns the containers, services and jobs that a user has named.
func (n *node) loggedBy(target protocol.Target) ([]resource.Resource, error) {
	workloads, err := n.workloadsOf(target)
	if jobs := n.jobsOf(target); len(jobs) > 0 {
		return append(workloads, jobs...), nil
	}
	if jobs := n.jobsOf(protocol.Target{Module: target.Module}); len(jobs) > 0 && err != nil {
		return nil, fault.WithHint(err, "its jobs are "+text.Some(idsOf(jobs)))
	}
	return workloads, err
}

// runsOf also reports whether a run has the job's lock. That run may still be waiting to begin.
func (n *node) runsOf(id string) (_ journal.Runs, busy bool, _ error) {
	files := journal.JobIn(n.Folder, id)
	lock, err := atomicfile.TryShare(files.LockPath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return journal.Runs{}, false, nil
	case errors.Is(err, atomicfile.ErrLocked):
		runs, err := files.Runs()
		return runs, true, err
	case err != nil:
		return journal.Runs{}, false, err
	}
	defer lock.Close()
	runs, err := files.Runs()
	if runs.Current != nil {
		runs = afterCutOff(runs)
	}
	return runs, false, err
}

// imagesOfRuns returns those that jobs are running in, which a release may have replaced since.
func (n *node) imagesOfRuns() []resource.Image {
	var images []resource.Image
	for _, r := range n.Record.Resources() {
		if !resource.Is[*resource.Job](r) {
			continue
		}
		if runs, _, _ := n.runsOf(r.ID); runs.Current != nil { // the engine keeps an image that is in use in any case
			images = append(images, runs.Current.Image)
		}
	}
	return images
}

func (n *node) listJobs(ctx context.Context) (*protocol.Report, error) {
	if err := n.readRecord(); err != nil {
		return nil, err
	}
	report := &protocol.Report{Failing: map[resource.Key]string{}}
	n.noteJobs(ctx, report)
	return report, nil
}

// noteJobs adds the node's jobs to a report, and has those fail that failed or are overdue.
func (n *node) noteJobs(ctx context.Context, report *protocol.Report) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	for _, r := range n.Record.Resources() {
		job, isJob := r.Body.(*resource.Job)
		if !isJob {
			continue
		}
		found := protocol.Job{ID: r.ID, Timetable: job.Timetable, State: protocol.JobStandby, RunsOn: job.RunsOn}
		if job.Backup != nil {
			found.Repository = job.Backup.Repository.Location
		}
		if job.RunsOn == "" {
			facts, err := n.jobFacts(ctx, r.ID, job)
			if err != nil {
				found.State = protocol.JobFailed
				found.Problem = "its runs are unknown: " + err.Error()
			} else {
				found = facts.judge(found, time.Now())
			}
		}
		if found.Problem != "" {
			report.Failing[r.Key()] = found.Problem
		}
		report.Jobs = append(report.Jobs, found)
	}
}

// jobFacts are what a job is judged by.
type jobFacts struct {
	journal.Runs
	schedule schedule.Schedule
	// since is when the job got its schedule.
	since      time.Time
	timerRuns  bool
	unitFailed bool
}

func (n *node) jobFacts(ctx context.Context, id string, job *resource.Job) (jobFacts, error) {
	when, scheduleErr := handlers.ScheduleOf(job.Timetable)
	timer, timerErr := n.Unit(ctx, resource.JobTimer(id))
	service, serviceErr := n.Unit(ctx, resource.JobService(id))
	since, sinceErr := journal.JobIn(n.Folder, id).Since()
	runs, busy, runsErr := n.runsOf(id)
	return jobFacts{
		Runs:       runs,
		schedule:   when,
		since:      cmp.Or(since, n.Record.AppliedAt),
		timerRuns:  timer.Active(),
		unitFailed: service.State == "failed" && !busy,
	}, cmp.Or(scheduleErr, timerErr, serviceErr, sinceErr, runsErr)
}

// judge fills in how a job stands.
func (f jobFacts) judge(job protocol.Job, now time.Time) protocol.Job {
	job.Running = f.Current
	job.Last = f.Last
	if f.timerRuns {
		job.Next = f.schedule.Next(now)
	}
	due := f.due()
	isLate := !due.IsZero() && now.Sub(due) > overdueAfter
	withinTimeout := f.Current != nil && now.Sub(f.Current.Started) < time.Duration(job.Timeout)
	switch {
	case f.Last != nil && f.Last.Outcome == resource.JobFailed:
		job.State = protocol.JobFailed
		job.Problem = fmt.Sprintf("its run of %s failed: %s", timeText(f.Last.Started), f.Last.Error)
	case f.unitFailed:
		job.State = protocol.JobFailed
		job.Problem = "its last run failed before it could be recorded; `outfit logs` may say why"
	case isLate && f.Current == nil:
		job.State = protocol.JobOverdue
		job.Problem = fmt.Sprintf("it is overdue: the run of %s hasn't started", timeText(due))
	case isLate && !withinTimeout:
		job.State = protocol.JobOverdue
		job.Problem = fmt.Sprintf("it is overdue: the run of %s is still going, and holds up that of %s", timeText(f.Current.Started), timeText(due))
	case f.Current != nil:
		job.State = protocol.JobRunning
	default:
		job.State = protocol.JobOK
	}
	return job
}

// due returns the first time of the schedule that no run has covered. A run by hand covers those that pass while it runs.
func (f jobFacts) due() time.Time {
	covered := []time.Time{f.since}
	if f.Last != nil {
		covered = append(covered, f.Last.Started, f.Last.Ended)
	}
	if f.Current != nil {
		covered = append(covered, f.Current.Started)
	}
	return f.schedule.Next(slices.MaxFunc(covered, time.Time.Compare))
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// startJob has systemd run a job just as its timer would, and waits for that.
func (n *node) startJob(ctx context.Context, target protocol.Target) (*resource.JobRun, error) {
	id := target.String()
	_, job := n.jobNamed(id)
	if job == nil {
		jobs := slices.DeleteFunc(n.Record.Resources(), func(r resource.Resource) bool { return !resource.Is[*resource.Job](r) })
		if len(jobs) == 0 {
			return nil, fault.Invalid.Errorf("it has no jobs")
		}
		return nil, fault.Invalid.Errorf("it has no job %s; it has %s", id, text.Some(idsOf(jobs)))
	}
	if job.RunsOn != "" {
		return nil, fault.Invalid.Errorf("%s runs once among its module's copies, and is left to %s; start it there", id, job.RunsOn)
	}
	if _, busy, _ := n.runsOf(id); busy { // the run replaces a record that is damaged
		return nil, fault.WithHint(fmt.Errorf("%s is running already, and runs never overlap", id), "`outfit logs --follow` shows its output")
	}
	n.emit(protocol.Event{Note: "running " + id + ", which goes on if you interrupt this"})
	began := time.Now()
	startErr := n.Host.Systemctl(ctx, "start", resource.JobService(id))
	runs, _, err := n.runsOf(id)
	if err == nil && runs.Last != nil && cmp.Or(runs.Last.Ended, runs.Last.Started).After(began) {
		return runs.Last, nil
	}
	return nil, fault.WithHint(cmp.Or(startErr, err, errors.New("the run left no record")), "`outfit logs` may say why")
}
