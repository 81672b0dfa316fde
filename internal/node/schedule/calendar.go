package schedule

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A timer knows of the clock changes between these two. They are fixed, so that its text doesn't change with the date.
var (
	firstYear = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	lastYear  = time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// starBit is how the parser marks a field that is written as *.
const starBit = 1 << 63

// field is the range of one of an expression's fields, whose values are the bits of a set.
type field struct{ first, last int }

var (
	minutes  = field{0, 59}
	hours    = field{0, 23}
	days     = field{1, 31}
	months   = field{1, 12}
	weekdays = field{0, 6}
)

func (f field) values(set uint64) []int {
	var values []int
	for value := f.first; value <= f.last; value++ {
		if set&(1<<value) != 0 {
			values = append(values, value)
		}
	}
	return values
}

func (f field) all(set uint64) bool { return len(f.values(set)) == f.last-f.first+1 }

func (f field) text(set uint64) string {
	if f.all(set) {
		return "*"
	}
	var words []string
	for _, value := range f.values(set) {
		words = append(words, fmt.Sprintf("%02d", value))
	}
	return strings.Join(words, ",")
}

// weekdaysText ends with a space, unless it is empty.
func weekdaysText(set uint64) string {
	if weekdays.all(set) {
		return ""
	}
	var names []string
	for _, value := range weekdays.values(set) {
		names = append(names, time.Weekday(value).String()[:3])
	}
	return strings.Join(names, ",") + " "
}

// Calendars returns the values of OnCalendar= that together make a timer elapse whenever the schedule is due.
func (s Schedule) Calendars() []string {
	calendar := func(onWeekdays, onDays string) string {
		w := s.wall
		return fmt.Sprintf("%s*-%s-%s %s:%s:00 %s", onWeekdays, months.text(w.Month), onDays, hours.text(w.Hour), minutes.text(w.Minute), s.zone)
	}
	onWeekdays := weekdaysText(s.wall.Dow)
	onDays := days.text(s.wall.Dom)
	// If both are restricted, cron takes either. One calendar would want both.
	if (s.wall.Dom|s.wall.Dow)&starBit == 0 {
		return append([]string{calendar("", onDays), calendar(onWeekdays, "*")}, s.skippedCalendars()...)
	}
	return append([]string{calendar(onWeekdays, onDays)}, s.skippedCalendars()...)
}

// skippedCalendars names each moment at which the clocks jump over a time that is due. systemd would leave that run out.
func (s Schedule) skippedCalendars() []string {
	years := map[string][]string{}
	for noon := firstYear.Add(day / 2); noon.Before(lastYear); noon = noon.Add(day) {
		before := s.offsetAt(noon.Add(-day))
		after := s.offsetAt(noon)
		if after <= before {
			continue
		}
		change := s.lastChange(noon)
		if due := s.wall.Next(change.Add(before - time.Second)); !due.IsZero() && due.Before(change.Add(after)) {
			date := change.Format("01-02 15:04:05")
			years[date] = append(years[date], strconv.Itoa(change.Year()))
		}
	}
	var calendars []string
	for _, date := range slices.Sorted(maps.Keys(years)) {
		calendars = append(calendars, strings.Join(years[date], ",")+"-"+date+" UTC")
	}
	return calendars
}
