package stage

import (
	"fmt"
	"regexp"
	"strings"
)

// Result is how a stage ended.
type Result string

// The results.
const (
	Succeeded Result = "succeeded"
	// Unavailable met an outage, and is worth another try as it is.
	Unavailable Result = "unavailable"
	Failed      Result = "failed"
)

// Outcome is a result and its cause.
type Outcome struct {
	Result  Result `json:"result"`
	Message string `json:"message,omitempty"`
}

// maxMessage keeps an object's status small, whatever a registry says.
const maxMessage = 700

// Brief returns a message on one line, and cut to what a status takes.
func Brief(message string) string {
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > maxMessage {
		message = message[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(message, "")
}

// String returns the form that a container leaves as its termination message.
func (o Outcome) String() string {
	return strings.TrimSuffix(fmt.Sprintf("outfit stage %s: %s", o.Result, Brief(o.Message)), ": ")
}

// Argo puts its own words before a termination message.
var failurePattern = regexp.MustCompile(`(?s)outfit stage (unavailable|failed): (.*)`)

// ParseFailure reads the message of work that didn't succeed. One that isn't Outfit's own has failed.
func ParseFailure(message string) Outcome {
	if parts := failurePattern.FindStringSubmatch(message); parts != nil {
		return Outcome{Result(parts[1]), Brief(parts[2])}
	}
	return Outcome{Failed, Brief(message)}
}
