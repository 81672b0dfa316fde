package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

var errUnread = errors.New("the restore command ended before it had read the whole dump")

// pipe feeds one piece of work from another, and returns the failure that came first. The reader sees the end of its
// input only once the writer has succeeded.
func pipe(ctx context.Context, write func(context.Context, io.Writer) error, read func(context.Context, io.Reader) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	from, to := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		err := write(ctx, to)
		if err != nil {
			fail(err)
		}
		_ = to.CloseWithError(err) // which can't fail
	}()
	if err := read(ctx, from); err != nil {
		fail(err)
	}
	_ = from.CloseWithError(errUnread)
	<-written
	return context.Cause(ctx)
}

func (n *node) containerNamed(id string) (resource.Resource, error) {
	for _, r := range n.Record.Resources() {
		if r.ID == id && resource.Is[*resource.Container](r) {
			return r, nil
		}
	}
	return resource.Resource{}, fmt.Errorf("the node has no container %s", id)
}

func (n *node) runningContainerOf(ctx context.Context, id string) (string, error) {
	r, err := n.containerNamed(id)
	if err != nil {
		return "", err
	}
	name, err := n.runningContainer(ctx, r)
	if err == nil && name == "" {
		err = fmt.Errorf("the container %s isn't running, so it can't be dumped", id)
	}
	return name, err
}

// countingWriter may be written to after its command has been killed.
type countingWriter struct {
	io.Writer
	count atomic.Int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.Writer.Write(p)
}

// dump fails if the command does, or writes nothing.
func (n *node) dump(ctx context.Context, container string, command resource.DataCommand, to io.Writer) error {
	counted := &countingWriter{Writer: to}
	err := withStreams(nil, counted, func(streams engine.Streams) (int, error) { return n.execIn(ctx, container, command, streams) })
	switch {
	case err != nil:
		return fmt.Errorf("the dump failed: %w", err)
	case counted.count.Load() == 0:
		return errors.New("the dump is empty")
	default:
		return nil
	}
}

func (n *node) execIn(ctx context.Context, container string, command resource.DataCommand, streams engine.Streams) (int, error) {
	e, err := n.Engine(ctx)
	if err != nil {
		return 0, err
	}
	return e.ExecAttached(ctx, container, engine.Command{Args: command.Command, User: command.User}, streams)
}

// withStreams fails unless a command succeeds, with the end of what that said. Either stream may be nil.
func withStreams(stdin io.Reader, stdout io.Writer, run func(engine.Streams) (int, error)) error {
	var said tail.Buffer
	streams := engine.Streams{Stdin: stdin, Stdout: stdout, Stderr: &said, Started: func() {}}
	if stdin == nil {
		streams.Stdin = strings.NewReader("")
	}
	if stdout == nil {
		streams.Stdout = &said
	}
	return said.Explain(unlessZero(run(streams)))
}
