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
	// Watch is how long a workload must stay up, once it is ready, before its node confirms.
	Watch time.Duration
	// Startup is how long a workload with no check is taken to need before it serves.
	Startup time.Duration
	// Accept is how long a container that gets no more connections has to accept those under way, before it is stopped.
	Accept time.Duration
	// HostsCache is how long programs go by what they last read in a hosts file. Go's do for five seconds.
	HostsCache time.Duration
}

// timingProfile is set only by the linker, and only for tests, so that nothing can shorten a release's waits.
var timingProfile string

// BuiltTiming returns the timing that this program was built with.
func BuiltTiming() Timing {
	timing := Timing{
		Heartbeat:  5 * time.Second,
		Revert:     30 * time.Second,
		Probe:      time.Second,
		Retry:      time.Second,
		Watch:      5 * time.Second,
		Startup:    10 * time.Second,
		Accept:     300 * time.Millisecond,
		HostsCache: 5500 * time.Millisecond,
	}
	switch timingProfile {
	case "unwatched":
		timing.Watch = 0
	case "test":
		timing.Heartbeat = time.Second
		timing.Revert = 10 * time.Second
		timing.Probe = time.Second / 4
		timing.Retry = time.Second / 10
		timing.Watch = 0
	}
	return timing
}
