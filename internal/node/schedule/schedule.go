// Package schedule reads cron expressions, says when one is next due, and writes it for a systemd timer.
//
// When the clocks change, a time that they skip is due at the moment of the change, and a time that they
// repeat is due the first time only.
package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	longestExpression = 512
	day               = 24 * time.Hour
)

var (
	shorthands = []string{"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}
	// toSunday is a range of weekdays that ends on a Sunday, and doesn't start on one.
	toSunday = regexp.MustCompile(`(?i)^([1-6]|mon|tue|wed|thu|fri|sat)-(7|sun)$`)
)

// Schedule is a cron expression in a time zone.
type Schedule struct {
	// wall works on what a clock shows, written as a time in UTC.
	wall cron.SpecSchedule
	zone *time.Location
}

// Parse reads five fields, or a shorthand such as @daily.
func Parse(expression string, zone *time.Location) (Schedule, error) {
	if len(expression) > longestExpression {
		return Schedule{}, fmt.Errorf("a schedule has at most %d characters", longestExpression)
	}
	wall, err := parse(strings.Fields(expression))
	if err != nil {
		return Schedule{}, fmt.Errorf("%q is not a cron schedule: %w", expression, err)
	}
	s := Schedule{wall: wall, zone: zone}
	if s.wall.Next(firstYear).IsZero() {
		return Schedule{}, fmt.Errorf("the schedule %q names no date that exists", expression)
	}
	if s.ignoresZone() {
		s.zone = time.UTC
	}
	return s, nil
}

func parse(fields []string) (cron.SpecSchedule, error) {
	switch {
	case len(fields) == 1 && slices.Contains(shorthands, fields[0]):
	case len(fields) > 0 && strings.Contains(fields[0], "TZ="):
		return cron.SpecSchedule{}, errors.New("give the time zone as `timezone`")
	case len(fields) != 5 || strings.HasPrefix(fields[0], "@"):
		return cron.SpecSchedule{}, errors.New(`write minute, hour, day, month and weekday, as in "30 6 * * 1-5", or a word such as @daily`)
	case isAmbiguous(fields[2], fields[4]):
		return cron.SpecSchedule{}, errors.New("crons disagree on a step over * beside the other day field; write a range such as 1-31/2, which means either day")
	default:
		fields[4] = withSundayAsZero(fields[4])
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return cron.SpecSchedule{}, err
	}
	wall, _ := parsed.(*cron.SpecSchedule) // only @every gives another type
	wall.Location = time.UTC
	return *wall, nil
}

// isAmbiguous reports whether some crons would want both day fields to match, and others only one.
func isAmbiguous(days, weekdays string) bool {
	restricts := func(field string) bool { return field != "*" && field != "?" }
	return restricts(days) && restricts(weekdays) && strings.ContainsAny(days+weekdays, "*?")
}

// withSundayAsZero allows for a crontab's 7, which the parser doesn't know.
func withSundayAsZero(weekdays string) string {
	items := strings.Split(weekdays, ",")
	for i, item := range items {
		switch item {
		case "7":
			items[i] = "0"
		case "0-7":
			items[i] = "0-6"
		default:
			items[i] = toSunday.ReplaceAllString(item, "${1}-6,0")
		}
	}
	return strings.Join(items, ",")
}

// ignoresZone reports whether the schedule is due in every hour, at the same minutes as in UTC.
// Such a schedule then keeps its pace through an hour that the clocks repeat.
func (s Schedule) ignoresZone() bool {
	always := hours.all(s.wall.Hour) && days.all(s.wall.Dom) && months.all(s.wall.Month) && weekdays.all(s.wall.Dow)
	return always && s.offsetAt(firstYear)%time.Hour == 0 && s.offsetAt(firstYear.AddDate(0, 6, 0))%time.Hour == 0
}

// Next returns the first moment after a given one at which the schedule is due, or the zero time if that is over five years off.
func (s Schedule) Next(after time.Time) time.Time {
	wall := after.UTC().Add(s.offsetAt(after))
	for {
		wall = s.wall.Next(wall)
		if wall.IsZero() {
			return wall
		}
		if moment := s.momentOf(wall); moment.After(after) {
			return moment
		}
	}
}

// momentOf returns when the zone's clocks first show a time, or jump over it.
func (s Schedule) momentOf(wall time.Time) time.Time {
	before := s.offsetAt(wall.Add(-day))
	after := s.offsetAt(wall.Add(day))
	for _, offset := range []time.Duration{before, after} {
		if moment := wall.Add(-offset); s.offsetAt(moment) == offset {
			return moment
		}
	}
	return s.lastChange(wall.Add(-before))
}

func (s Schedule) offsetAt(moment time.Time) time.Duration {
	_, seconds := moment.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// lastChange returns when the zone's clocks were last changed, as of a moment.
func (s Schedule) lastChange(moment time.Time) time.Time {
	start, _ := moment.In(s.zone).ZoneBounds()
	return start.UTC()
}
