package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/term"

	"github.com/outfit/outfit/internal/base/fault"
)

// confirm asks a question about a plan that has been printed. done is what a no prevents,
// such as "applied".
func (a *app) confirm(ctx context.Context, plan, question, done string) error {
	if !isTerminal(a.stdin) {
		return fault.Invalid.Errorf("there is no terminal to ask on, so nothing was %s; pass --yes", done)
	}
	if a.json || !isTerminal(a.stdout) {
		a.tell(plan) // nobody should agree to what they haven't seen
	}
	a.tell(question + " [y/N] ")
	line, _ := awaitInput(ctx, func() ([]byte, error) { return bufio.NewReader(a.stdin).ReadBytes('\n') }) // no answer is a no
	answer := strings.ToLower(strings.TrimSpace(string(line)))
	if answer == "y" || answer == "yes" {
		return nil
	}
	if ctx.Err() != nil {
		a.tell("\n")
	}
	return fmt.Errorf("nothing was %s", done)
}

// awaitInput reads until the user interrupts.
func awaitInput(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	type input struct {
		data []byte
		err  error
	}
	done := make(chan input, 1)
	go func() {
		data, err := read()
		done <- input{data, err}
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case got := <-done:
		return got.data, got.err
	}
}

// askHidden reads a line from the terminal without showing it.
func (a *app) askHidden(ctx context.Context, what string) ([]byte, error) {
	terminal := int(a.stdin.Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	a.tell(what + ": ")
	defer a.tell("\n")
	line, err := awaitInput(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
	return line, errors.Join(err, term.Restore(terminal, before))
}
