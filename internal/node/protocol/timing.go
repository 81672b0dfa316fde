package protocol

import "time"

// Timing is how long Outfit and its agent wait.
type Timing struct {
	// Heartbeat is the longest that Outfit is silent on a connection.
	Heartbeat time.Duration
	// Revert is the silence after which a node reverts a release that isn't confirmed.
	Revert time.Duration
	// Probe is the pause between two probes of a workload.
	Probe time.Duration
	// Retry is the pause before a failed command is run again.
	Retry time.Duration
}

// timingProfile is set only by the linker, and only for tests, so that nothing can shorten a release's waits.
var timingProfile string

// BuiltTiming returns the timing that this program was built with.
func BuiltTiming() Timing {
	if timingProfile == "test" {
		return Timing{
			Heartbeat: time.Second,
			Revert:    10 * time.Second,
			Probe:     time.Second / 4,
			Retry:     time.Second / 10,
		}
	}
	return Timing{
		Heartbeat: 5 * time.Second,
		Revert:    30 * time.Second,
		Probe:     time.Second,
		Retry:     time.Second,
	}
}
