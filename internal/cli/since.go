package cli

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/protocol"
)

var (
	withDays     = regexp.MustCompile(`^(\d{1,5})d(.*)$`)
	dateLayouts  = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}
	clockLayouts = []string{time.TimeOnly, "15:04"}
)

// parseSince reads a duration or a time. A time with no zone is in now's, and one with no date is the last that has passed.
func parseSince(written string, now time.Time) (protocol.Since, error) {
	if ago, ok := parseAgo(written); ok && ago > 0 {
		return protocol.Since{Ago: ago}, nil
	}
	for _, layout := range dateLayouts {
		at, err := time.ParseInLocation(layout, strings.Replace(written, " ", "T", 1), now.Location())
		if err == nil && at.After(now) {
			return protocol.Since{}, fault.Invalid.Errorf("--since %s is in the future: it is now %s", written, now.Format(time.RFC3339))
		} else if err == nil {
			return protocol.Since{At: at}, nil
		}
	}
	for _, layout := range clockLayouts {
		clock, err := time.Parse(layout, written)
		if err != nil {
			continue
		}
		at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
		if at.After(now) {
			at = at.AddDate(0, 0, -1)
		}
		return protocol.Since{At: at}, nil
	}
	return protocol.Since{}, fault.Invalid.Errorf("--since takes a duration such as 90m or 2d, or a time such as 14:30 or 2026-03-01T14:30Z, not %q", written)
}

// parseAgo is time.ParseDuration with days.
func parseAgo(written string) (time.Duration, bool) {
	var days int
	if match := withDays.FindStringSubmatch(written); match != nil {
		days, _ = strconv.Atoi(match[1]) // they are digits
		written = "0s" + match[2]
	}
	rest, err := time.ParseDuration(written)
	return time.Duration(days)*24*time.Hour + rest, err == nil
}
