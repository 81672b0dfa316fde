package resource

import (
	"cmp"
	"time"
)

// JobProgram is the copy of the agent that the jobs' units start.
const JobProgram = StateFolder + "/job"

// Job is a command that a systemd timer starts.
type Job struct {
	// Run says what runs, and where. Its Once is never set.
	Run
	Timetable
	// RunsOn is set if the job is a `once` job that another copy of its module runs. It is that copy, as NODE/MODULE.
	RunsOn string `json:"runs_on,omitempty"`
	// Backup is set, in place of a command, in the jobs that look after a module's data.
	Backup *Backup `json:"backup,omitempty"`
}

// Timetable says when a job runs, whatever it does.
type Timetable struct {
	// Schedule is a cron expression, and TimeZone is empty for UTC.
	Schedule string `json:"schedule"`
	TimeZone string `json:"timezone,omitempty"`
	// Timeout is 0 if a run may take any time.
	Timeout Duration `json:"timeout,omitempty"`
}

// Zone returns the name of the schedule's time zone.
func (t Timetable) Zone() string { return cmp.Or(t.TimeZone, "UTC") }

// Type returns "job".
func (*Job) Type() string { return "job" }

func (*Job) class() Class { return Installed }

func (j *Job) subject() string {
	when := j.Schedule + " " + j.Zone()
	if j.RunsOn != "" {
		when = "left to " + j.RunsOn
	}
	work := CommandLine(j.Command)
	if j.Backup != nil && j.Backup.Verifies {
		work = "verify the newest backup of " + j.Backup.Module
	} else if j.Backup != nil {
		work = "back " + j.Backup.Module + " up to " + j.Backup.Repository.Location
	}
	return work + " (" + when + ")"
}

func (*Job) mayCreate(Path) bool { return false }

func (j *Job) notices() []string {
	if j.OnMachine() {
		return []string{"runs a command on the machine"}
	}
	return nil
}

func (*Job) removalNote() string { return "a run that is under way is stopped" }

// JobService returns the unit that is one run of the job with an id.
func JobService(id string) UnitName { return UnitName("outfit-job-" + id + ".service") }

// JobTimer returns the unit that starts JobService.
func JobTimer(id string) UnitName { return UnitName("outfit-job-" + id + ".timer") }

// JobRun is one run of a job.
type JobRun struct {
	Started time.Time `json:"started"`
	// Ended is zero while it runs, and if the node never saw it end.
	Ended   time.Time  `json:"ended,omitzero"`
	Outcome JobOutcome `json:"outcome"`
	// Error says why it failed, with its last lines of output.
	Error string `json:"error,omitempty"`
	Image Image  `json:"image,omitzero"`
	// Summary says what a backup's job has done, if it passed.
	Summary string `json:"summary,omitempty"`
	// Repository is where it has made a backup, if it has.
	Repository string `json:"repository,omitempty"`
}

// JobOutcome is how a run stands.
type JobOutcome string

// The outcomes.
const (
	JobRunning JobOutcome = "running"
	JobPassed  JobOutcome = "passed"
	JobFailed  JobOutcome = "failed"
)
