package protocol

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/outfit/outfit/internal/node/engine"
)

// A command's streams travel in frames that are followed by their bytes. Outfit sends no more of the input than
// the agent has room for, so the agent can always read on, and notices a hang-up even if the command reads nothing.
const (
	// LargestChunk is the most bytes that follow a frame.
	LargestChunk = 64 << 10
	// InputWindow is how many chunks of input may be on their way.
	InputWindow = 64
)

// ErrOutput means that whatever takes a command's output has failed.
var ErrOutput = errors.New("the command's output can't be written")

// Target is a module's containers and services, or with an ID one of them.
type Target struct {
	Module string `json:"module"`
	ID     string `json:"id,omitempty"`
}

func (t Target) String() string {
	if t.ID == "" {
		return t.Module
	}
	return t.Module + "." + t.ID
}

// Exec runs a command in a container. It takes no lock.
type Exec struct {
	Target
	Args []string `json:"args"`
	// User is USER[:GROUP], or empty for the container's own.
	User string `json:"user,omitempty"`
	// Throwaway runs it in a copy of the container, which is then removed.
	Throwaway bool `json:"throwaway,omitempty"`
	// Window is set by Client.Exec if the command gets a terminal. Term is that terminal's type.
	Window *engine.WindowSize `json:"window,omitempty"`
	Term   string             `json:"term,omitempty"`
}

// Input is for the running command, and has one field set. It gets no Reply of its own.
type Input struct {
	// Bytes follow the frame.
	Bytes  int                `json:"bytes,omitempty"`
	End    bool               `json:"end,omitempty"`
	Window *engine.WindowSize `json:"window,omitempty"`
}

// Output is from the running command, and has one field set.
type Output struct {
	// Started comes first.
	Started bool `json:"started,omitempty"`
	// Stdout and Stderr count the bytes that follow the frame.
	Stdout int `json:"stdout,omitempty"`
	Stderr int `json:"stderr,omitempty"`
	// Taken means that there is room for another chunk of input.
	Taken bool `json:"taken,omitempty"`
}

// WriteChunk sends a message and the bytes that follow it, in one write.
func WriteChunk[T Request | Reply](w io.Writer, message T, chunk []byte) error {
	var frame bytes.Buffer
	if err := Write(&frame, message); err != nil {
		return err
	}
	frame.Write(chunk)
	_, err := w.Write(frame.Bytes())
	return err
}

// ReadChunk receives the bytes that a frame has announced.
func ReadChunk(r io.Reader, size int) ([]byte, error) {
	if size < 0 || size > LargestChunk {
		return nil, fmt.Errorf("a chunk of %d bytes is past the limit of %d", size, LargestChunk)
	}
	chunk := make([]byte, size)
	_, err := io.ReadFull(r, chunk)
	return chunk, err
}

// Exec runs a command, and returns its exit status once all of its output is written. If a stream fails,
// it hangs up, which ends the command, and returns that stream's error.
func (c *Client) Exec(ctx context.Context, exec Exec, streams engine.Streams, onEvent func(Event)) (int, error) {
	if streams.Terminal != nil {
		exec.Window = &streams.Terminal.Size
	}
	ctx, fail := context.WithCancelCause(ctx)
	s := &execSession{client: c, streams: streams, fail: fail, unanswered: make(chan struct{}, InputWindow)}
	c.onOutput = func(output Output) error { return s.receive(ctx, output) }
	reply, err := c.call(ctx, Request{Exec: &exec}, onEvent)
	c.onOutput = nil
	cause := context.Cause(ctx)
	fail(nil)
	switch {
	case cause != nil:
		return 0, cause
	case err != nil:
		return 0, err
	case reply.ExitStatus == nil:
		return 0, errors.New("the agent sent no exit status")
	default:
		return *reply.ExitStatus, nil
	}
}

type execSession struct {
	client  *Client
	streams engine.Streams
	fail    context.CancelCauseFunc
	// unanswered has a token for each chunk of input that the command has yet to take.
	unanswered chan struct{}
}

// receive goes on reading after a failure, so that the agent isn't stuck in a write when it is hung up on.
func (s *execSession) receive(ctx context.Context, output Output) error {
	switch {
	case output.Started:
		s.streams.Started()
		go s.sendInput(ctx)
		if s.streams.Terminal != nil {
			go s.sendSizes(ctx)
		}
		return nil
	case output.Taken:
		select {
		case <-s.unanswered:
		default:
		}
		return nil
	}
	to := s.streams.Stdout
	if output.Stderr > 0 {
		to = s.streams.Stderr
	}
	chunk, err := ReadChunk(s.client.conn, output.Stdout+output.Stderr)
	if err != nil || ctx.Err() != nil {
		return err
	}
	if _, err := to.Write(chunk); err != nil {
		s.fail(fmt.Errorf("%w: %w", ErrOutput, err))
	}
	return nil
}

// send sends nothing once the command has ended, since the next one would get it.
func (s *execSession) send(ctx context.Context, input Input, chunk []byte) error {
	return s.client.locked(func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return WriteChunk(s.client.conn, Request{Input: &input}, chunk)
	})
}

// sendInput leaves a lost connection for the reader of replies to report.
func (s *execSession) sendInput(ctx context.Context) {
	buffer := make([]byte, LargestChunk)
	for {
		n, err := s.streams.Stdin.Read(buffer)
		if n > 0 {
			select {
			case s.unanswered <- struct{}{}:
			case <-ctx.Done():
			}
			if s.send(ctx, Input{Bytes: n}, buffer[:n]) != nil {
				return
			}
		}
		if errors.Is(err, io.EOF) {
			_ = s.send(ctx, Input{End: true}, nil)
			return
		} else if err != nil {
			s.fail(fmt.Errorf("reading the command's input: %w", err))
			return
		}
	}
}

func (s *execSession) sendSizes(ctx context.Context) {
	for {
		select {
		case size := <-s.streams.Terminal.Resized:
			_ = s.send(ctx, Input{Window: &size}, nil) // the reader of replies reports a lost connection
		case <-ctx.Done():
			return
		}
	}
}
