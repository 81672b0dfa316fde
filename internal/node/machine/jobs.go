package machine

// JobWriter changes what a node remembers of the resource's job. None of that is backed up.
type JobWriter interface {
	// RestartSchedule makes the job owe no run from before this moment. Its timer must be stopped.
	RestartSchedule() error
	// ForgetJob drops the record of its runs.
	ForgetJob() error
}
