package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
)

// Fault is one thing wrong at one place in a file.
type Fault struct {
	Position
	Message string `json:"message"`
}

// Faults collects faults so that all are reported at once.
type Faults []Fault

// Addf records a fault.
func (f *Faults) Addf(at Position, format string, args ...any) {
	*f = append(*f, Fault{at, fmt.Sprintf(format, args...)})
}

// Absorb adds the faults that err holds, and reports whether it held any.
func (f *Faults) Absorb(err error) bool {
	found, ok := errors.AsType[*FaultsError](err)
	if ok {
		*f = append(*f, found.Faults...)
	}
	return ok
}

// Err returns the distinct faults in file order as a *FaultsError, or nil.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	sorted := slices.SortedFunc(slices.Values(f), func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	})
	return &FaultsError{slices.Compact(sorted)}
}

// FaultsError is one or more faults in users' files.
type FaultsError struct {
	Faults Faults
}

// Kind makes faults exit as invalid input.
func (e *FaultsError) Kind() fault.Kind { return fault.Invalid }

func (e *FaultsError) Error() string {
	var lines []string
	for _, f := range e.Faults {
		lines = append(lines, fmt.Sprintf("%s: %s", f.Position, f.Message))
	}
	return strings.Join(lines, "\n")
}
