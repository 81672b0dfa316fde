package protocol

import (
	"testing"
	"time"
)

// The lab's tests of the timer use the test profile, so this holds a release to what the manual says.
func TestAReleaseHasTheDocumentedTiming(t *testing.T) {
	want := Timing{Heartbeat: 5 * time.Second, Revert: 30 * time.Second, Probe: time.Second, Retry: time.Second}
	if got := BuiltTiming(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
