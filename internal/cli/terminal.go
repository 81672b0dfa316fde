package cli

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/outfit/outfit/internal/node/engine"
)

// lendTerminal hands the user's terminal to a command on a node, and returns what takes it back.
func (a *app) lendTerminal(streams *engine.Streams) (restore func()) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	sizes := make(chan engine.WindowSize)
	done := make(chan struct{})
	go func() {
		for range changes {
			select {
			case sizes <- windowSize(a.stdout):
			case <-done:
			}
		}
	}()
	streams.Terminal = &engine.Terminal{Size: windowSize(a.stdout), Resized: sizes}

	input := int(a.stdin.Fd())
	var before *term.State
	// Until the command starts, ssh may ask for a password, and Ctrl-C must end Outfit.
	streams.Started = func() {
		before, _ = term.MakeRaw(input) // a terminal that has gone fails the first read
	}
	return func() {
		signal.Stop(changes)
		close(changes)
		close(done)
		if before != nil {
			_ = term.Restore(input, before) // it may have gone
		}
	}
}

func windowSize(terminal *os.File) engine.WindowSize {
	columns, rows, err := term.GetSize(int(terminal.Fd()))
	if err != nil || rows < 0 || columns < 0 {
		return engine.WindowSize{}
	}
	return engine.WindowSize{Rows: uint(rows), Columns: uint(columns)}
}
