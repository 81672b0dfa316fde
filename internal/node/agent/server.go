// Package agent is Outfit's side on a node: it observes resources and applies steps for
// as long as one connection lasts. The steps come from a plan. Unasked, it only runs jobs, keeps other
// nodes' backups, reverts a release that is never confirmed, clears up after a restart or a restore that was killed,
// and at boot puts back the files that were on a tmpfs.
package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/kube/nodeupgrade"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/engine/dockerapi"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/tpm"
)

var errDisconnected = errors.New("the connection from Outfit ended")

// Invoked reports whether a program's arguments ask it to be the agent.
func Invoked(args []string) bool {
	isUnit := slices.Equal(args[1:], []string{"agent", timerArgument}) || slices.Equal(args[1:], []string{"agent", restoreArgument})
	return slices.Equal(args[1:], []string{"agent"}) || isUnit || isJobUnit(args) || isUpgrade(args) || isResumer(args) || isRepositoryServer(args)
}

func isResumer(args []string) bool {
	return len(args) > 3 && slices.Equal(args[1:3], []string{"agent", resumeArgument})
}

func isRepositoryServer(args []string) bool {
	return slices.Equal(args[1:], []string{"agent", resource.BackupServerArgument})
}

func isUpgrade(args []string) bool {
	return len(args) == 4 && slices.Equal(args[1:3], []string{"agent", upgrade.StepArgument})
}

// Main serves the whole machine over standard input and output, and returns an exit code.
// Given the arguments for that, it is the node's timer, its unit at boot, a job's run, a backup's helper, or a step of a cluster's upgrade.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// With SIGPIPE handled, a lost connection lets the running step end cleanly. The signal itself
	// ends nothing, since it also comes when a command has stopped reading its input.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if isUpgrade(os.Args) {
		return nodeupgrade.Main(ctx, os.Args[3])
	}
	var err error
	switch last := os.Args[len(os.Args)-1]; {
	case isJobUnit(os.Args):
		err = runJobUnit(ctx, os.Args[2], last)
	case isResumer(os.Args):
		err = runResumer(ctx, os.Args[3:])
	case isRepositoryServer(os.Args):
		err = serveRepositories(ctx)
	case last == timerArgument:
		err = runTimer(ctx)
	case last == restoreArgument:
		err = runRestore(ctx)
	default:
		err = BuiltServer().serve(ctx, "", os.Stdin, os.Stdout, true)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "outfit-agent:", err)
		return int(fault.Failed)
	}
	return 0
}

// Server is the agent, and what it finds its engine with.
type Server struct {
	Connect    engine.Connector
	Timing     protocol.Timing
	BoundPorts func() []resource.Socket
	// Checkpoint, if set, is called just before and after each line of the journal.
	Checkpoint func()
}

// BuiltServer returns the agent of this program. Only tests make another.
func BuiltServer() Server {
	return Server{Connect: dockerapi.Connect, Timing: protocol.BuiltTiming(), BoundPorts: host.BoundPorts}
}

// Serve answers requests from this very process for the node under root, until its input ends.
func (s Server) Serve(ctx context.Context, root string, in io.Reader, out io.Writer) error {
	return s.serve(ctx, root, in, out, false)
}

func (s Server) serve(ctx context.Context, root string, in io.Reader, out io.Writer, remote bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	out = &frameWriter{to: out, lost: func() { cancel(errDisconnected) }}
	var n *node
	n = newNode(root, s.Connect, s.Timing, func(event protocol.Event) {
		_ = protocol.Write(out, n.secrets.redactReply(protocol.Reply{Event: &event})) // a lost connection shows as the end of input
	})
	n.boundPorts = s.BoundPorts
	if s.Checkpoint != nil {
		n.Checkpoint = s.Checkpoint
	}
	n.out = out
	defer n.close()
	defer cancel(nil)
	heard := &heartbeatReader{node: n, from: in}
	if remote {
		go heard.watch(ctx, cancel)
	}
	return n.answer(ctx, cancel, bufio.NewReaderSize(heard, 64<<10), out)
}

func (n *node) answer(ctx context.Context, cancel context.CancelCauseFunc, in *bufio.Reader, out io.Writer) error {
	requests := make(chan protocol.Request)
	received := make(chan struct{}, 1)
	// Reading on while a request is being handled is what notices heartbeats and a hang-up.
	go func() { cancel(n.readRequests(ctx, in, requests, received)) }()
	reply, err := n.hello()
	for {
		if err != nil {
			reply = protocol.Reply{Error: err.Error(), Kind: fault.KindOf(err), Restarted: reply.Restarted}
		}
		if err := protocol.Write(out, n.secrets.redactReply(reply)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			if malformed, is := errors.AsType[malformedError](context.Cause(ctx)); is {
				return malformed
			}
			return nil
		case request := <-requests:
			if request.Blob == nil {
				reply, err = n.handle(ctx, request)
				continue
			}
			reply = protocol.Reply{}
			err = n.receive(*request.Blob, in)
			received <- struct{}{}
		}
	}
}

type malformedError struct{ error }

// readRequests leaves the input alone after a blob's request, until its bytes have been received.
func (n *node) readRequests(ctx context.Context, in *bufio.Reader, requests chan<- protocol.Request, received <-chan struct{}) error {
	for {
		if _, err := in.Peek(1); err != nil {
			return errDisconnected
		}
		request, err := protocol.Read[protocol.Request](in)
		if err == nil && request.Input != nil {
			err = n.takeInput(*request.Input, in)
		}
		if err != nil {
			return malformedError{err}
		} else if request.Heartbeat || request.Input != nil {
			continue
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return nil
		}
		if request.Blob != nil {
			<-received
		}
	}
}

func (n *node) handle(ctx context.Context, request protocol.Request) (reply protocol.Reply, err error) {
	if n.Ledger == nil && (request.Inspect != nil || request.Status || request.Health != nil) {
		n.forbidPauses(ctx)
		defer n.allowPauses()
	}
	switch {
	case request.Logs != nil:
		return reply, n.logs(ctx, *request.Logs)
	case request.Exec != nil:
		reply.ExitStatus, err = n.exec(ctx, *request.Exec)
		return reply, err
	case request.Restart != nil:
		reply.Restarted, err = n.restart(ctx, *request.Restart)
	case request.Jobs:
		reply.Report, err = n.listJobs(ctx)
		return reply, err
	case request.RunJob != nil:
		reply.JobRun, err = n.startJob(ctx, *request.RunJob)
		return reply, err
	case request.Recall:
		reply.Copy, err = n.stateCopy()
		return reply, err
	case len(request.OpenFiles) > 0:
		reply.Files = n.secrets.openFiles(request.OpenFiles)
		return reply, nil
	case request.Reseal != nil:
		reply.Resealed, err = n.secrets.reseal(*request.Reseal)
		return reply, err
	case request.Quote != nil:
		reply.Quote, err = tpm.Quote(n.Host.Real(tpm.Device), *request.Quote)
		if err != nil {
			err = fault.Refused.Errorf("attestation failed: %w", err)
		}
		return reply, err
	case request.Inspect != nil:
		reply.Report, err = n.inspect(ctx, *request.Inspect)
	case request.Status:
		reply.Report, err = n.status(ctx)
	case request.Health != nil:
		reply.Report, err = n.health(ctx, request.Health)
		return reply, err
	case request.Data != nil:
		reply.Data, err = n.data(ctx, *request.Data)
	case request.Volumes:
		reply.Report, err = n.listVolumes(ctx)
	case request.RemoveVolumes != nil && (request.RemoveVolumes.OnlyCheck || n.Ledger != nil):
		return reply, n.removeVolumes(ctx, *request.RemoveVolumes)
	case request.Lock != nil:
		return reply, n.lock(ctx, *request.Lock)
	case request.Confirm != nil:
		err = n.confirm(ctx, *request.Confirm)
	case request.Revert != nil:
		reply.Reversion, err = n.revert(ctx, *request.Revert)
	case n.Ledger == nil:
		err = errors.New("the request is unknown, or came before the lock")
	case request.Enrol != nil:
		reply.Keys, err = n.enrol(*request.Enrol)
	case request.Move != nil:
		reply.Batch, err = n.move(ctx, *request.Move)
		return reply, err
	case request.Keep != nil:
		err = n.keep(ctx, *request.Keep)
	case request.Begin != nil:
		reply.Missing, err = n.begin(*request.Begin)
		return reply, err
	case n.work == nil:
		err = errors.New("the request is unknown, or came before begin")
	case request.Prepare:
		err = n.work.prepare(ctx)
	case request.Skip != nil:
		n.work.skip(request.Skip)
		return reply, nil
	case request.Apply != nil:
		return reply, n.work.apply(ctx, *request.Apply)
	default:
		err = errors.New("the request is unknown")
	}
	if err == nil {
		reply.NodeState, err = n.state()
	}
	return reply, err
}
