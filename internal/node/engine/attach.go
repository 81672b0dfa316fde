package engine

import (
	"context"
	"io"
	"strings"
)

// Attacher connects a command's streams to the caller's. Bytes pass unchanged, and no faster than they are taken.
//
// Each method returns the command's exit status once all of its output is written. If ctx ends or a stream
// fails, the command is killed before its input is closed, so that it never takes a part for the whole.
type Attacher interface {
	// ExecAttached runs a command in a running container.
	ExecAttached(ctx context.Context, container string, command Command, streams Streams) (int, error)
	// StartAttached starts a container that was created with Spec.Attached, and with Spec.Terminal if streams has one.
	StartAttached(ctx context.Context, container string, streams Streams) (int, error)
}

// Streams are a command's input and output. A read of Stdin, or after an error a write, may outlast the command.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the command one. All output then goes to Stdout, and the end of Stdin isn't passed on.
	Terminal *Terminal
	// Started is called before any stream is used, if the command gets that far.
	Started func()
}

// Terminal is the window that a command's output is shown in.
type Terminal struct {
	Size    WindowSize
	Resized <-chan WindowSize
}

// WindowSize is in characters. It is zero if it isn't known.
type WindowSize struct {
	Rows    uint `json:"rows"`
	Columns uint `json:"columns"`
}

// StartError means that the engine couldn't start a command, as when the container has no such program.
type StartError struct{ Reason string }

func (e StartError) Error() string { return e.Reason }

// ExitStatus returns the one that a shell would give.
func (e StartError) ExitStatus() int {
	const cannotRun, notFound = 126, 127
	if strings.Contains(e.Reason, "not found") || strings.Contains(e.Reason, "no such file") {
		return notFound
	}
	return cannotRun
}
