package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine/dockerapi"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	// bootPatience is how long after a boot a run waits for the node's containers and services.
	bootPatience = 2 * time.Minute
	// markName is the variable that tells a run's processes from the others in a container.
	markName = "OUTFIT_JOB_RUN"
	cutOff   = "it was cut off, by a reboot or a kill"
)

func isJobUnit(args []string) bool {
	return len(args) == 4 && args[1] == "agent" && (args[2] == handlers.JobArgument || args[2] == handlers.JobEndArgument)
}

// provideForJobs places the jobs' program if the node has or is to get a job, and otherwise removes it.
// It always places it anew, since an older one may not read the ledger that this one writes.
func (n *node) provideForJobs(coming []resource.Resource) error {
	if !n.HasSystemd() {
		return nil
	}
	needsProgram := func(r resource.Resource) bool {
		return resource.Is[*resource.Job](r) || r.ID == resource.BackupServerID
	}
	if slices.ContainsFunc(slices.Concat(coming, n.Record.Resources()), needsProgram) {
		return placeSelf(string(resource.JobProgram))
	}
	_, err := n.Host.Remove(resource.JobProgram)
	return err
}

// newUnitNode returns the machine, for a program that systemd has started.
func newUnitNode() *node {
	// Podman would take this to mean that the containers which it starts belong to this unit.
	_ = os.Unsetenv("INVOCATION_ID") // which fails only for an invalid name
	return newNode("", dockerapi.Connect, protocol.BuiltTiming(), func(event protocol.Event) {
		fmt.Fprintln(os.Stderr, event.Note+event.Warning)
	})
}

// runJobUnit is the program of a job's unit. What it prints goes to the node's own log.
func runJobUnit(ctx context.Context, argument, id string) error {
	n := newUnitNode()
	defer n.close()
	if argument == handlers.JobEndArgument {
		return n.withJob(ctx, id, func(journal.Job, journal.Runs) error { return nil })
	}
	return n.runJob(ctx, id, os.Stdout)
}

// withJob takes a job's lock, and clears up after a run that was cut off.
func (n *node) withJob(ctx context.Context, id string, work func(journal.Job, journal.Runs) error) error {
	files := journal.JobIn(n.Folder, id)
	if err := errors.Join(files.Make(), n.readKeys(), n.readRecord()); err != nil {
		return err
	}
	lock, err := atomicfile.Await(ctx, atomicfile.TryLock, files.LockPath(), func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	atomicfile.Sweep(string(files))
	runs, err := files.Runs()
	if err != nil { // a damaged record must not keep the job from running
		n.emit(protocol.Event{Warning: err.Error()})
		runs = journal.Runs{}
	}
	if runs.Current != nil {
		killMarked(runs.Mark)
		n.sweepThrowaways(ctx)
		runs = afterCutOff(runs)
		n.storeRuns(files, runs)
	}
	return work(files, runs)
}

func killMarked(mark string) {
	if mark != "" {
		host.KillMarked(markName + "=" + mark)
	}
}

// afterCutOff returns the runs with the current one as failed.
func afterCutOff(runs journal.Runs) journal.Runs {
	last := *runs.Current
	last.Outcome = resource.JobFailed
	last.Error = cutOff
	return journal.Runs{Last: &last}
}

// storeRuns only warns of a failure, since the job may be the one that frees a full disk. It then shows as overdue.
func (n *node) storeRuns(files journal.Job, runs journal.Runs) {
	if err := files.SetRuns(runs); err != nil {
		n.emit(protocol.Event{Warning: "the run can't be recorded: " + err.Error()})
	}
}

// runJob runs a job once, as the ledger has it, and records how that went. Neither its output nor its error has a secret.
func (n *node) runJob(ctx context.Context, id string, output io.Writer) error {
	return n.withJob(ctx, id, func(files journal.Job, runs journal.Runs) error {
		if err := errors.Join(n.awaitBoot(ctx), n.awaitRelease(ctx)); err != nil {
			return err
		}
		r, job := n.jobNamed(id)
		if job == nil || job.RunsOn != "" {
			return fmt.Errorf("the node no longer runs the job %s", id)
		}
		run := resource.JobRun{Started: time.Now().UTC(), Outcome: resource.JobRunning, Image: job.Image}
		runs.Current = &run
		if job.Container != "" {
			runs.Mark = rand.Text()
		}
		n.storeRuns(files, runs)

		var last tail.Buffer
		lines := n.redactedLines(io.MultiWriter(&last, output))
		err := withinTimeout(ctx, job.Timeout, func(ctx context.Context) error {
			if job.Backup == nil {
				return n.performJob(ctx, r, job, runs.Mark, lines)
			}
			return n.performBackup(ctx, job, &run)
		})
		lines.flush()
		run.Ended = time.Now().UTC()
		run.Outcome = resource.JobPassed
		if err != nil {
			killMarked(runs.Mark)
			err = errors.New(n.secrets.redact(err.Error()))
			run.Outcome = resource.JobFailed
			run.Error = last.Explain(err).Error()
		}
		n.storeRuns(files, journal.Runs{Last: &run})
		return err
	})
}

// withinTimeout fails work that was told to end, whatever that returns.
func withinTimeout(ctx context.Context, timeout resource.Duration, work func(context.Context) error) error {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, time.Duration(timeout))
		defer cancel()
	}
	err := work(limited)
	switch {
	case ctx.Err() != nil:
		return errors.New("it was stopped")
	case limited.Err() != nil:
		return fmt.Errorf("its timeout of %s has passed", timeout)
	default:
		return err
	}
}

// awaitRelease keeps a run from starting amid a release or a restart, where it might meet half of each version, or a
// container that is about to go. It leaves the node with its record read. The node's timer ends an open release; one
// that is paused may have been given up, so the run goes ahead after a while.
func (n *node) awaitRelease(ctx context.Context) error {
	isRestarting := func(e *journal.Entry) bool { return e.Restarting }
	told := false
	for began := time.Now(); ; {
		stamp := journal.Stamp(n.Folder)
		if err := n.readRecord(); err != nil {
			return err
		}
		current := n.Record.Current()
		busy := current.Unsettled() || n.Record.Swap != nil || slices.ContainsFunc(n.Record.Ordered(), isRestarting)
		waits := current.Timed() || busy && time.Since(began) < machine.StepTimeout
		if !waits && stamp == journal.Stamp(n.Folder) {
			return nil
		}
		if waits && !told {
			told = true
			n.emit(protocol.Event{Note: "waiting for a release or a restart to end"})
		}
		if err := interrupt.Sleep(ctx, n.timing.Probe); err != nil {
			return err
		}
	}
}

// awaitBoot gives the node's containers and services time to become ready, since a run that is made up starts beside them.
func (n *node) awaitBoot(ctx context.Context) error {
	if !n.HasSystemd() {
		return nil
	}
	boot, _ := n.Unit(ctx, "sysinit.target") // with no time of the boot, there is no wait
	for time.Since(boot.Started) < bootPatience && n.Record.AppliedAt.Before(boot.Started) {
		if failing, _ := n.failingWorkloads(ctx, n.Record.Resources()); len(failing) == 0 {
			return nil
		}
		n.DisconnectEngine()
		if err := interrupt.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}
