package tail

import "time"

// Span is a part of a log: its last lines, or else all since a moment.
type Span struct {
	Lines int
	Since time.Time
	// Follow adds the lines that come later.
	Follow bool
}

// Explaining returns the span that is shown with an error.
func Explaining() Span { return Span{Lines: keptLines} }
