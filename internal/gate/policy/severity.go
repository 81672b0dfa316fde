package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Severity is how bad a vulnerability is. Greater is worse.
type Severity int

// The severities. Unrated means that no advisory gives one.
const (
	Unrated Severity = iota
	Low
	Medium
	High
	Critical
)

var severityNames = []string{"unrated", "low", "medium", "high", "critical"}

func (s Severity) String() string { return severityNames[s] }

// Words returns the severities that users write.
func (Severity) Words() []string { return severityNames[Low:] }

// MarshalText writes the severity's name.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads low, medium, high or critical, in any letter case.
func (s *Severity) UnmarshalText(text []byte) error {
	i := slices.Index(severityNames, strings.ToLower(string(text)))
	if i < int(Low) {
		return fmt.Errorf("unknown severity %q; expected one of: %s", text, strings.Join(severityNames[Low:], ", "))
	}
	*s = Severity(i)
	return nil
}
