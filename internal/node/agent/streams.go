package agent

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
)

// frameWriter is the way to Outfit. It keeps frames that are written at once apart.
type frameWriter struct {
	mu sync.Mutex
	to io.Writer
	// lost is called when a write fails.
	lost func()
}

func (w *frameWriter) Write(frame []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := w.to.Write(frame)
	if err != nil {
		w.lost()
	}
	return n, err
}

// commandStreams carries a command's input and output over the connection.
type commandStreams struct {
	out io.Writer
	// ended is closed when the command has.
	ended <-chan struct{}
	// chunks has room for all that Outfit may send ahead, and for the empty chunk that ends the input.
	chunks chan []byte
	rest   []byte
	// sizes has the window's latest.
	sizes chan engine.WindowSize
}

// attach returns the streams for a command, which lasts as long as ctx.
func (n *node) attach(ctx context.Context, window *engine.WindowSize) engine.Streams {
	s := &commandStreams{
		out:    n.out,
		ended:  ctx.Done(),
		chunks: make(chan []byte, protocol.InputWindow+1),
		sizes:  make(chan engine.WindowSize, 1),
	}
	n.command.Store(s)
	streams := engine.Streams{
		Stdin:   s,
		Stdout:  outputWriter{s, func(size int) protocol.Output { return protocol.Output{Stdout: size} }},
		Stderr:  outputWriter{s, func(size int) protocol.Output { return protocol.Output{Stderr: size} }},
		Started: func() { _ = s.send(protocol.Output{Started: true}, nil) }, // a lost connection shows as the end of input
	}
	if window != nil {
		streams.Terminal = &engine.Terminal{Size: *window, Resized: s.sizes}
	}
	return streams
}

// takeInput never waits for the command. What comes after the command's end is dropped.
func (n *node) takeInput(input protocol.Input, in io.Reader) error {
	chunk, err := protocol.ReadChunk(in, input.Bytes)
	s := n.command.Load()
	switch {
	case err != nil || s == nil:
		return err
	case input.Window != nil:
		select {
		case <-s.sizes:
		default:
		}
		s.sizes <- *input.Window
		return nil
	}
	select {
	case s.chunks <- chunk:
		return nil
	default:
		return errors.New("more input came than there was room for")
	}
}

var errCommandEnded = errors.New("the command has ended")

// Read returns io.EOF only if Outfit has said that the input is whole.
func (s *commandStreams) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		select {
		case s.rest = <-s.chunks:
		case <-s.ended:
			return 0, errCommandEnded
		}
		if len(s.rest) == 0 {
			return 0, io.EOF
		}
		if err := s.send(protocol.Output{Taken: true}, nil); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *commandStreams) send(output protocol.Output, chunk []byte) error {
	select {
	case <-s.ended:
		return errCommandEnded
	default:
		return protocol.WriteChunk(s.out, protocol.Reply{Output: &output}, chunk)
	}
}

// outputWriter hides no secret: a dump must arrive as it was written, and whoever can run a command can read them all.
type outputWriter struct {
	streams *commandStreams
	frame   func(size int) protocol.Output
}

func (w outputWriter) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, protocol.LargestChunk) {
		if err := w.streams.send(w.frame(len(chunk)), chunk); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
