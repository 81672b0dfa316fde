// Package progress tells the user what is happening while a workflow runs: with bars
// on a terminal, and plain lines elsewhere.
package progress

import (
	"fmt"
	"io"
	"sync"

	"github.com/docker/go-units"
)

// Reporter receives progress. Its methods may be called concurrently.
type Reporter interface {
	// Note prints one line.
	Note(line string)
	// Warn prints something that deserves attention but stops nothing.
	Warn(line string)
	// Transfer announces that total bytes are about to move.
	Transfer(label string, total int64) Transfer
	// Steps announces that some of a number of steps are about to run.
	Steps(label string, total int) Steps
}

// Steps shows how far some work is, until Done.
type Steps interface {
	// Reach says how many are done, and unless that is empty, which one runs now.
	Reach(done int, running string)
	Done()
}

// Transfer counts the bytes written to it, until Done.
type Transfer interface {
	io.Writer
	Done()
}

// Lines is a Reporter for logs and pipes.
type Lines struct {
	mu  sync.Mutex
	out io.Writer
}

// NewLines returns a Reporter that writes plain lines to out.
func NewLines(out io.Writer) *Lines { return &Lines{out: out} }

// Note prints one line.
func (l *Lines) Note(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintln(l.out, Printable(line)) // lost progress must not stop the work
}

// Warn prints a warning.
func (l *Lines) Warn(line string) { l.Note("warning: " + line) }

// Transfer prints the size of the transfer.
func (l *Lines) Transfer(label string, total int64) Transfer {
	l.Note(fmt.Sprintf("%s (%s)", label, units.HumanSize(float64(total))))
	return uncounted{io.Discard}
}

type uncounted struct{ io.Writer }

func (uncounted) Done() {}

func (uncounted) Reach(int, string) {}

// Steps shows nothing, since each step gets a line of its own.
func (*Lines) Steps(string, int) Steps { return uncounted{} }
