// Package fault gives errors a kind, which decides the exit code, and a next step.
package fault

import (
	"errors"
	"fmt"
)

// Kind is the class of an error. Its value is the process's exit code.
type Kind int

// The kinds of error.
const (
	Failed  Kind = 1 // a network, node, scanner or check
	Invalid Kind = 2 // the command line or a file
	Refused Kind = 3 // by policy
	Differs Kind = 4 // found by --check or --locked
)

// Errorf returns an error of this kind. It wraps like fmt.Errorf.
func (k Kind) Errorf(format string, args ...any) error {
	return &kindError{fmt.Errorf(format, args...), k}
}

type kindError struct {
	error
	kind Kind
}

func (e *kindError) Unwrap() error { return e.error }
func (e *kindError) Kind() Kind    { return e.kind }

// KindOf returns the first kind in err's tree. An error without one has failed.
func KindOf(err error) Kind {
	var classified interface{ Kind() Kind }
	if errors.As(err, &classified) {
		return classified.Kind()
	}
	return Failed
}

// WithHint adds the next step to err, on a line of its own.
func WithHint(err error, hint string) error {
	return fmt.Errorf("%w\n  hint: %s", err, hint)
}
