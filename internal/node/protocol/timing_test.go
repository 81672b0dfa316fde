package protocol

import (
	"testing"
	"time"
)

// Most of the lab's tests use a test profile, so this holds a release to what the manual says.
func TestAReleaseHasTheDocumentedTiming(t *testing.T) {
	want := Timing{
		Heartbeat:  5 * time.Second,
		Revert:     30 * time.Second,
		Probe:      time.Second,
		Retry:      time.Second,
		Watch:      5 * time.Second,
		Startup:    10 * time.Second,
		Accept:     300 * time.Millisecond,
		HostsCache: 5500 * time.Millisecond,
	}
	if got := BuiltTiming(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
