package clitest

import (
	"testing"
	"time"
)

// patience is long because tests share a busy machine. Only a test that fails waits for all of it.
const patience = 3 * time.Minute

// Eventually waits until look returns "". If it never does, the test ends with look's last answer.
func Eventually(t *testing.T, look func() string) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/4) {
		lacking := look()
		if lacking == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", lacking)
		}
		time.Sleep(pause)
	}
}

// Await is Eventually for a condition that has nothing to say but its name.
func Await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	Eventually(t, func() string {
		if happened() {
			return ""
		}
		return what
	})
}
