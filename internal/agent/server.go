// Package agent is Outfit's side on a node: it observes resources and applies steps for
// as long as one connection lasts. It decides nothing; the steps come from a plan.
package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/protocol"
)

var errDisconnected = errors.New("the connection from Outfit ended")

// Invoked reports whether a program's arguments ask it to be the agent.
func Invoked(args []string) bool { return len(args) == 2 && args[1] == "agent" }

// Main serves the whole machine over standard input and output, and returns an exit code.
func Main() int {
	// With SIGPIPE handled, a lost connection lets the step in hand end cleanly.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if err := Serve(ctx, "", os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "outfit-agent:", err)
		return int(fault.Failed)
	}
	return 0
}

// Serve answers requests for the node under root until its input ends.
func Serve(ctx context.Context, root string, in io.Reader, out io.Writer) error {
	var n *node
	n = newNode(root, func(event protocol.Event) {
		_ = protocol.Write(out, n.secrets.censor(protocol.Reply{Event: &event})) // a lost connection shows as the end of input
	})
	return n.serve(ctx, bufio.NewReaderSize(in, 256<<10), out)
}

func (n *node) serve(ctx context.Context, in *bufio.Reader, out io.Writer) error {
	defer n.close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Waiting for the next request while one is being handled is what notices a hang-up.
	arrived := make(chan struct{}, 1)
	awaitInput := func() {
		if _, err := in.Peek(1); err != nil {
			cancel(errDisconnected)
			return
		}
		arrived <- struct{}{}
	}
	reply, err := n.hello()
	go awaitInput()
	for {
		if err != nil {
			reply = protocol.Reply{Error: err.Error(), Kind: fault.KindOf(err)}
		}
		if err := protocol.Write(out, n.secrets.censor(reply)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-arrived:
		}
		request, readErr := protocol.Read[protocol.Request](in)
		if readErr != nil {
			return readErr
		}
		if request.Blob != nil {
			reply, err = protocol.Reply{}, n.receive(*request.Blob, in)
			go awaitInput()
			continue
		}
		go awaitInput()
		reply, err = n.handle(ctx, request)
	}
}

func (n *node) handle(ctx context.Context, request protocol.Request) (reply protocol.Reply, err error) {
	switch {
	case request.Inspect != nil:
		reply.Report, err = n.inspect(ctx, *request.Inspect)
	case request.Status:
		reply.Report, err = n.status(ctx)
	case request.Enrol != nil:
		reply.Keys, err = n.enrol(*request.Enrol)
	case request.Begin != nil:
		reply.Missing, err = n.begin(*request.Begin)
	case n.work == nil:
		err = errors.New("the request is unknown, or came before begin")
	case request.Prepare:
		err = n.work.prepare(ctx)
	case request.Apply != nil:
		if err = n.work.apply(ctx, *request.Apply); err != nil || n.work.done == len(n.work.Steps) {
			err = errors.Join(err, n.end())
		}
	default:
		err = errors.New("the request is unknown")
	}
	return reply, err
}
