package dockerapi

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/engine"
)

const (
	// abortGrace is how long a command gets to end by itself once its caller has gone.
	abortGrace   = 2 * time.Second
	abortTimeout = 30 * time.Second
	attachPoll   = 20 * time.Millisecond
)

// attached is a process whose streams the engine has handed over.
type attached interface {
	resize(ctx context.Context, size engine.WindowSize) error
	running(ctx context.Context) (bool, error)
	// checkStarted is given the start of the output, and fails if that is the engine's own complaint.
	checkStarted(ctx context.Context, output *bufio.Reader) error
	// wait returns the exit status.
	wait(ctx context.Context) (int, error)
	abort(ctx context.Context, signal syscall.Signal)
}

// detachKeys returns keys that no input holds, since the API can't turn detaching off. An engine holds the
// first key back until the next one comes, and by default that is Ctrl-P, which shells use.
func detachKeys() string {
	return "ctrl-^," + strings.Join(strings.Split(rand.Text(), ""), ",")
}

// ExecAttached implements engine.Attacher.
func (e *Client) ExecAttached(ctx context.Context, name string, command engine.Command, streams engine.Streams) (int, error) {
	var size client.ConsoleSize
	hasTerminal := streams.Terminal != nil
	if hasTerminal {
		size = client.ConsoleSize{Height: streams.Terminal.Size.Rows, Width: streams.Terminal.Size.Columns}
	}
	created, err := e.api.ExecCreate(ctx, name, client.ExecCreateOptions{
		Cmd:          command.Args,
		User:         command.User,
		Env:          command.Env,
		AttachStdin:  true,
		AttachStdout: true,
		AttachStderr: true,
		TTY:          hasTerminal,
		ConsoleSize:  size,
		DetachKeys:   detachKeys(),
	})
	if err != nil {
		return 0, err
	}
	// Attaching starts the command, which must then be killed if ctx has ended meanwhile.
	conn, err := e.api.ExecAttach(context.WithoutCancel(ctx), created.ID, client.ExecAttachOptions{TTY: hasTerminal, ConsoleSize: size})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return converse(ctx, execProcess{e, created.ID}, &conn.HijackedResponse, streams)
}

// StartAttached implements engine.Attacher.
func (e *Client) StartAttached(ctx context.Context, name string, streams engine.Streams) (int, error) {
	options := client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true, DetachKeys: detachKeys()}
	conn, err := e.api.ContainerAttach(ctx, name, options)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := e.Start(context.WithoutCancel(ctx), name); err != nil {
		return 0, err
	}
	return converse(ctx, mainProcess{e, name}, &conn.HijackedResponse, streams)
}

// converse carries a process's streams until it ends.
func converse(ctx context.Context, process attached, conn *client.HijackedResponse, streams engine.Streams) (int, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	streams.Started()
	go func() {
		if streams.Terminal != nil {
			setSize(ctx, process, streams.Terminal.Size) // before the first key
			go followSize(ctx, process, streams.Terminal.Resized)
		}
		if err := sendInput(conn, streams); err != nil {
			fail(err)
		}
	}()
	written := make(chan error, 1)
	output := readAhead(ctx, conn.Reader, process.running)
	stderr := &resetFilter{to: streams.Stderr}
	go func() { written <- receiveOutput(ctx, process, output, streams, stderr) }()
	var status int
	var err error
	select {
	case err = <-written:
	case <-ctx.Done(): // the write may be stuck on a dead link
		err = context.Cause(ctx)
	}
	if err == nil {
		status, err = process.wait(ctx)
	}
	switch {
	case err == nil && stderr.wasReset && status == 0:
		return 0, errReset
	case err == nil && stderr.wasReset:
		_, err = fmt.Fprintln(streams.Stderr, "outfit:", errReset)
		return status, err
	case err == nil:
		return status, nil
	}
	err = cmp.Or(context.Cause(ctx), err)
	aborting, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	signal := syscall.SIGTERM
	if streams.Terminal != nil {
		signal = syscall.SIGHUP // which a shell passes on to its jobs
	}
	process.abort(aborting, signal)
	return 0, err
}

// sendInput fails only if the input does. A command needn't read it all.
func sendInput(conn *client.HijackedResponse, streams engine.Streams) error {
	buffer := make([]byte, chunkSize)
	for {
		n, readErr := streams.Stdin.Read(buffer)
		if _, err := conn.Conn.Write(buffer[:n]); err != nil {
			return nil //nolint:nilerr // its exit status decides
		}
		if errors.Is(readErr, io.EOF) {
			if streams.Terminal == nil { // Docker would end a terminal's output too
				_ = conn.CloseWrite() // it may have just ended
			}
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

func receiveOutput(ctx context.Context, process attached, from io.Reader, streams engine.Streams, stderr io.Writer) error {
	output := bufio.NewReaderSize(from, chunkSize)
	err := process.checkStarted(ctx, output)
	switch {
	case err != nil:
	case streams.Terminal != nil:
		_, err = io.Copy(streams.Stdout, output)
	default:
		_, err = stdcopy.StdCopy(streams.Stdout, stderr, output)
	}
	return err
}

var errReset = errors.New("the command ended with input still unread, and Podman may then have dropped the end of its output")

// resetFilter takes out Podman's complaint that a command has ended without reading all of its input.
// Podman hangs up at that moment, with whatever output it has yet to send.
type resetFilter struct {
	to       io.Writer
	wasReset bool
}

func (f *resetFilter) Write(frame []byte) (int, error) {
	if bytes.HasPrefix(frame, []byte("Error: ")) && bytes.Contains(frame, []byte(" unixpacket @->")) {
		f.wasReset = true
		return len(frame), nil
	}
	return f.to.Write(frame)
}

// setSize tries for a moment, since Podman refuses until the process runs.
func setSize(ctx context.Context, process attached, size engine.WindowSize) {
	const tries = 100
	if size.Rows == 0 || size.Columns == 0 {
		return
	}
	for range tries {
		if process.resize(ctx, size) == nil || interrupt.Sleep(ctx, attachPoll) != nil {
			return
		}
	}
}

func followSize(ctx context.Context, process attached, sizes <-chan engine.WindowSize) {
	for {
		select {
		case size := <-sizes:
			setSize(ctx, process, size)
		case <-ctx.Done():
			return
		}
	}
}
