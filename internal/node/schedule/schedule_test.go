package schedule

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func mustParse(t *testing.T, expression, zone string) Schedule {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	s, err := Parse(expression, location)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	moment, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		t.Fatal(err)
	}
	return moment
}

func runsAfter(s Schedule, moment time.Time, count int) []string {
	var runs []string
	for range count {
		moment = s.Next(moment)
		runs = append(runs, moment.Format("2006-01-02 15:04"))
	}
	return runs
}

// cases have their times in UTC. Berlin's clocks change on 2027-03-28 and 2027-10-31, at 01:00.
var cases = []struct{ name, expression, zone, from, want string }{
	{"weekdays", "30 6 * * 1-5", "UTC", "2027-01-01 06:30", "2027-01-04 06:30, 2027-01-05 06:30"},
	{"either day", "0 0 13 * fri", "UTC", "2027-01-02 00:00", "2027-01-08 00:00, 2027-01-13 00:00, 2027-01-15 00:00"},
	{"either day, and one is all", "0 0 13 * 0-6", "UTC", "2027-01-02 00:00", "2027-01-03 00:00, 2027-01-04 00:00"},
	{"a step of days", "0 0 */15 * *", "UTC", "2027-01-02 00:00", "2027-01-16 00:00, 2027-01-31 00:00, 2027-02-01 00:00"},
	{"Sunday as 7", "0 0 * * 7", "UTC", "2027-01-01 00:00", "2027-01-03 00:00, 2027-01-10 00:00"},
	{"up to Sunday", "0 0 * * sat-sun", "UTC", "2027-01-01 00:00", "2027-01-02 00:00, 2027-01-03 00:00, 2027-01-09 00:00"},
	{"cron's week", "@weekly", "UTC", "2027-01-01 00:00", "2027-01-03 00:00"},
	{"a leap day", "0 0 29 2 *", "UTC", "2027-01-01 00:00", "2028-02-29 00:00, 2032-02-29 00:00"},
	{"a skipped time", "30 2 * * *", "Europe/Berlin", "2027-03-27 00:00", "2027-03-27 01:30, 2027-03-28 01:00, 2027-03-29 00:30"},
	{"two skipped times", "0,30 2 * * *", "Europe/Berlin", "2027-03-28 00:00", "2027-03-28 01:00, 2027-03-29 00:00"},
	{"a skipped time on another day", "30 2 * * mon", "Europe/Berlin", "2027-03-27 00:00", "2027-03-29 00:30"},
	{"a skipped midnight", "@daily", "America/Santiago", "2027-09-04 00:00", "2027-09-04 04:00, 2027-09-05 04:00, 2027-09-06 03:00"},
	{"a repeated time", "30 2 * * *", "Europe/Berlin", "2027-10-30 00:00", "2027-10-30 00:30, 2027-10-31 00:30, 2027-11-01 01:30"},
	{"through a repeated hour", "15 * * * *", "Europe/Berlin", "2027-10-31 00:00", "2027-10-31 00:15, 2027-10-31 01:15, 2027-10-31 02:15"},
	{"half an hour off", "@hourly", "Asia/Kolkata", "2027-01-01 00:00", "2027-01-01 00:30, 2027-01-01 01:30"},
}

func TestASchedulesNextRuns(t *testing.T) {
	for _, c := range cases {
		want := strings.Split(c.want, ", ")
		if got := runsAfter(mustParse(t, c.expression, c.zone), utc(t, c.from), len(want)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.name, got, want)
		}
	}
}

var elapse = regexp.MustCompile(`(?:Next elapse|#\d+): \w+ (\S+ \d\d:\d\d):00 UTC`)

func TestSystemdElapsesJustWhenAScheduleIsDue(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil && os.Getenv("CI") == "" {
		t.Skip("systemd-analyze is not installed")
	}
	const count = 12
	for _, c := range cases {
		s := mustParse(t, c.expression, c.zone)
		from := utc(t, c.from)
		args := []string{"calendar", fmt.Sprint("--iterations=", count), fmt.Sprint("--base-time=@", from.Unix())}
		command := exec.CommandContext(t.Context(), "systemd-analyze", append(args, s.Calendars()...)...)
		command.Env = append(os.Environ(), "TZ=UTC")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", c.name, err, output)
		}
		var got []string
		for _, match := range elapse.FindAllStringSubmatch(string(output), -1) {
			got = append(got, match[1])
		}
		slices.Sort(got)
		got = slices.Compact(got)
		if want := runsAfter(s, from, count); !slices.Equal(got[:min(count, len(got))], want) {
			t.Errorf("%s: %q elapses at %v, want %v", c.name, s.Calendars(), got, want)
		}
	}
}

var refused = map[string]string{
	"":                        "write minute",
	"* * * *":                 "write minute",
	"0 0 0 * * *":             "write minute",
	"@reboot":                 "write minute",
	"@every 1h 1m 1s 1s":      "write minute",
	"TZ=UTC":                  "as `timezone`",
	"CRON_TZ=UTC 0 0 * * *":   "as `timezone`",
	"60 * * * *":              "above maximum",
	"*/0 * * * *":             "positive",
	"0 0 30 2 *":              "no date",
	", 0 * * *":               "no date",
	"0 0 */2 * mon":           "crons disagree",
	"0 0 * * %h":              "not a cron schedule",
	strings.Repeat("1,", 300): "at most 512",
}

func TestABadScheduleIsRefused(t *testing.T) {
	for expression, want := range refused {
		if _, err := Parse(expression, time.UTC); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", expression, err, want)
		}
	}
}

func FuzzNoTextOfAScheduleReachesAUnit(f *testing.F) {
	for _, c := range cases {
		f.Add(c.expression)
	}
	f.Add("0 0 * *\n*")
	plain := regexp.MustCompile(`^([A-Za-z,]+ )?\*-[*\d,]+-[*\d,]+ [*\d,]+:[*\d,]+:00 UTC$`)
	f.Fuzz(func(t *testing.T, expression string) {
		s, err := Parse(expression, time.UTC)
		if err != nil {
			return
		}
		for _, calendar := range s.Calendars() {
			if !plain.MatchString(calendar) {
				t.Errorf("%q gives %q", expression, calendar)
			}
		}
	})
}
