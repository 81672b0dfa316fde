package protocol

import "time"

// Logs asks for those of a target, which come as events.
type Logs struct {
	Target
	// Lines limits each log to its last ones, unless AllLines is set, which needs a Since.
	Lines    int   `json:"lines"`
	AllLines bool  `json:"all_lines,omitempty"`
	Since    Since `json:"since,omitzero"`
	Follow   bool  `json:"follow,omitempty"`
}

// Since is where a log starts. Ago goes by the node's own clock, as the log does.
type Since struct {
	At  time.Time     `json:"at,omitzero"`
	Ago time.Duration `json:"ago,omitempty"`
}

// Time returns the zero time for the zero Since. Otherwise it is after 1970, as engines and the journal require.
func (s Since) Time(now time.Time) time.Time {
	if s.Ago > 0 {
		s.At = now.Add(-s.Ago)
	}
	if earliest := time.Unix(1, 0); !s.At.IsZero() && s.At.Before(earliest) {
		return earliest
	}
	return s.At
}

// Line is one of a resource's log.
type Line struct {
	Resource string `json:"resource"`
	// Replica is empty for the resource's first container. It is a number for a further one, or "next" during a swap.
	Replica string `json:"replica,omitempty"`
	Text    string `json:"text"`
}

// Source names the container or service that the line is from.
func (l Line) Source() string {
	if l.Replica == "" {
		return l.Resource
	}
	return l.Resource + "." + l.Replica
}
