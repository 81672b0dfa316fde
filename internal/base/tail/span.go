package tail

import "time"

// Span is a part of a log: its last lines, or else all since a moment.
type Span struct {
	Lines int
	Since time.Time
	// Follow adds the lines that come later.
	Follow bool
}

// ErrorContext returns the span that is shown with an error.
func ErrorContext() Span { return Span{Lines: keptLines} }
