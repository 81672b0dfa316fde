package agent

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/handlers"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

// jobGrace is how long a command on the machine gets to end by itself, as one in a container does.
const jobGrace = 2 * time.Second

// performJob runs a job's command.
func (n *node) performJob(ctx context.Context, r resource.Resource, job *resource.Job, mark string, output io.Writer) error {
	streams := engine.Streams{Stdin: strings.NewReader(""), Stdout: output, Stderr: output, Started: func() {}}
	if _, usesImage := r.Image(); usesImage {
		return unlessZero(n.jobInThrowaway(ctx, r, streams))
	}
	command, err := handlers.JobCommand(n.Node, job)
	if err != nil {
		return err
	}
	if job.OnMachine() {
		return n.jobOnMachine(ctx, command, output)
	}
	command.Env = append(command.Env, markName+"="+mark)
	return unlessZero(n.jobInContainer(ctx, job.Container, command, streams))
}

func unlessZero(status int, err error) error {
	if err == nil && status != 0 {
		return exitError(status)
	}
	return err
}

// exitError is a command that has run, and has failed.
type exitError int

func (e exitError) Error() string { return fmt.Sprint("exit status ", int(e)) }

// jobOnMachine leaves what the command starts in the background to systemd, which ends that with the unit.
func (n *node) jobOnMachine(ctx context.Context, command engine.Command, output io.Writer) error {
	killing, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	started := func(pid int) {
		go func() {
			select {
			case <-ctx.Done():
				_ = syscall.Kill(-pid, syscall.SIGTERM) // it may have just ended
				time.AfterFunc(jobGrace, kill)
			case <-killing.Done():
			}
		}()
	}
	return n.Host.Run(killing, host.Command{Args: command.Args, User: command.User, Env: command.Env, Started: started}, output)
}

func (n *node) jobInContainer(ctx context.Context, id string, command engine.Command, streams engine.Streams) (int, error) {
	r, err := n.containerNamed(id)
	if err != nil {
		return 0, err
	}
	status, err := n.execInside(ctx, r, command, streams)
	if err != nil {
		return 0, fmt.Errorf("container %s: %w", id, err)
	}
	return status, nil
}

func (n *node) jobInThrowaway(ctx context.Context, r resource.Resource, streams engine.Streams) (int, error) {
	if missing := n.missingMounts(r); len(missing) > 0 {
		return 0, plan.MissingMount(missing[0])
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return 0, err
	}
	used, _ := r.Image()
	if _, err := n.loadedImage(ctx, used); err != nil {
		return 0, err
	}
	spec, err := handlers.JobSpec(n.Node, r, n.KeptHostsFile(n.Root().ContainerName(r.ID)))
	if err != nil {
		return 0, err
	}
	return n.runThrowaway(ctx, e, r.ID, spec, streams)
}

// loadedImage is for throwaway containers. Between runs none uses the image, so `docker image prune --all` removes it.
func (n *node) loadedImage(ctx context.Context, used resource.Image) (machine.Image, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return machine.Image{}, err
	}
	image, err := n.Image(used.Digest)
	loaded := false
	if err == nil {
		loaded, err = e.HasImage(ctx, image.Tag, image.Runnable)
	}
	if err == nil && !loaded {
		err = e.LoadImage(ctx, image.Tag, image.Runnable, n.Blobs)
	}
	if err != nil {
		return image, fmt.Errorf("image %s: %w", used.Name, err)
	}
	return image, nil
}

// redactedLines keeps secrets out of the node's own log, also one that a release brings while the job runs.
func (n *node) redactedLines(output io.Writer) *jobOutput {
	stamp := journal.Stamp(n.Folder)
	return &jobOutput{lines: lineWriter{send: func(text string) {
		if err := n.expectNewSecrets(&stamp); err != nil {
			text = "[withheld, because the node's ledger can't be read]"
		}
		_, _ = fmt.Fprintln(output, n.secrets.redact(text)) // a log that fails must not fail the job
	}}}
}

// jobOutput takes a lock, since an engine's write may outlast a command that was killed.
type jobOutput struct {
	mu    sync.Mutex
	lines lineWriter
}

func (o *jobOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lines.Write(p)
}

func (o *jobOutput) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines.flush()
}
