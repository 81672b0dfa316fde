package cli

import (
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
)

func TestSinceTakesADurationOrATime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for written, want := range map[string]string{
		"90m":                       "2026-03-10T08:30:00Z",
		"2d":                        "2026-03-08T10:00:00Z",
		"1d12h":                     "2026-03-08T22:00:00Z",
		"99999d":                    "1970-01-01T00:00:01Z",
		"11:30":                     "2026-03-10T09:30:00Z",
		"23:30:15":                  "2026-03-09T21:30:15Z",
		"2026-03-01":                "2026-02-28T22:00:00Z",
		"2026-03-01 14:30":          "2026-03-01T12:30:00Z",
		"2026-03-01T14:30Z":         "2026-03-01T14:30:00Z",
		"2026-03-01T14:30:05-05:00": "2026-03-01T19:30:05Z",
	} {
		since, err := parseSince(written, now)
		if got := since.Time(now).UTC().Format(time.RFC3339); err != nil || got != want {
			t.Errorf("%s is %s, want %s: %v", written, got, want, err)
		}
	}
	for _, written := range []string{"", "10", "0s", "-5m", "2d5", "yesterday", "25:00", "2026-03-11"} {
		if _, err := parseSince(written, now); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%q: got %v", written, err)
		}
	}
}
