package backup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

var newYear = time.Date(2027, 1, 1, 2, 0, 0, 0, time.UTC)

func daysAgo(days int, series string) Backup {
	id := fmt.Sprintf("%04d%s", days, series)
	return Backup{Snapshot: id, Files: id, Module: "db", Time: newYear.AddDate(0, 0, -days), Series: series}
}

func TestRetentionKeepsTheLastOfEachPeriod(t *testing.T) {
	var c Catalogue
	for days := 1; days <= 400; days++ {
		c.Backups = append(c.Backups, daysAgo(days, "a"))
	}
	expired := c.Expired(daysAgo(0, "a"), resource.Retention{Last: 2, Daily: 3, Weekly: 3, Monthly: 3, Yearly: 3}, time.UTC)
	var kept []string
	for _, b := range c.Backups {
		if !slices.ContainsFunc(expired, func(other Backup) bool { return other.Snapshot == b.Snapshot }) {
			kept = append(kept, b.Time.Format(time.DateOnly))
		}
	}
	// The new one, a Friday, counts in each period.
	if got, want := strings.Join(kept, " "), "2026-12-31 2026-12-30 2026-12-27 2026-12-20 2026-11-30 2025-12-31"; got != want {
		t.Errorf("kept %s, want %s", got, want)
	}
}

func TestOnlyTheSeriesOfTheNewBackupExpires(t *testing.T) {
	other := daysAgo(2, "b")
	other.Module = "cache"
	c := Catalogue{Backups: []Backup{daysAgo(1, "b"), other, daysAgo(3, "a"), daysAgo(4, "a")}}
	for days := 10; days < 16; days++ {
		before := daysAgo(days, "b")
		before.Before = "release"
		c.Backups = append(c.Backups, before)
	}
	expired := c.Expired(daysAgo(0, "b"), resource.Retention{Last: 1}, time.UTC)
	if len(expired) != 2 || expired[0].Snapshot != "0001b" || expired[1].Snapshot != "0015b" {
		t.Errorf("these expire: %v", expired)
	}
}

func TestTheNewestBackupIsChosenUnlessItsMachineBeganAfresh(t *testing.T) {
	c := Catalogue{Backups: []Backup{daysAgo(1, "b"), daysAgo(2, "a"), daysAgo(3, "a")}}
	if _, err := c.Choose("db", Choice{}); fault.KindOf(err) != fault.Refused || !strings.Contains(err.Error(), "0002a") {
		t.Errorf("got %v", err)
	}
	for choice, want := range map[Choice]string{{Newest: true}: "0001b", {Snapshot: "0001"}: "0001b", {Snapshot: "0003"}: "0003a", {Snapshot: "000"}: "", {Snapshot: "9"}: ""} {
		if got, err := c.Choose("db", choice); got.Snapshot != want || (err == nil) != (want != "") {
			t.Errorf("%+v: got %v, %v", choice, got, err)
		}
	}
	c.Backups = append([]Backup{daysAgo(0, "a")}, c.Backups...) // a restore has taken the old series up
	if got, err := c.Choose("db", Choice{}); got.Snapshot != "0000a" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOnlyWholeBackupsCount(t *testing.T) {
	whole := Backup{Module: "db", Time: newYear, Series: "a", Dump: "d1", Files: "f1", Entries: []Entry{"folders/srv/a, b%"}, Before: "r"}
	half := Backup{Module: "db", Time: newYear.Add(time.Hour), Series: "a", Dump: "d2", Files: "f2"}
	c := Read([]Snapshot{
		{ID: "f1", Paths: []string{FilesPath}, Tags: strings.Split(strings.Join(whole.Tags(), ","), ",")},
		{ID: "d1", Paths: []string{DumpPath}, Tags: whole.Tags()},
		{ID: "d2", Paths: []string{DumpPath}, Tags: half.Tags()},
		{ID: "f2", Paths: []string{FilesPath}, Tags: []string{Unfinished}},
		{ID: "theirs", Paths: []string{"/home"}},
	})
	whole.Snapshot = "d1"
	if got, want := fmt.Sprintf("%#v", c), fmt.Sprintf("%#v", Catalogue{Backups: []Backup{whole}, Leftovers: []string{"f2"}}); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestWhatABackupHolds(t *testing.T) {
	mounted := func(source, by string) volume.Volume {
		v := volume.Volume{Source: source, Mounts: []volume.Mount{{Resource: by}}, Implicit: source == "implicit"}
		if !v.IsFolder() {
			v.Name = source
		}
		return v
	}
	used := []volume.Volume{
		mounted("rows", "app.db"), mounted("implicit", "app.db"), mounted("cache", "app.web"), mounted("theirs", "other.web"),
		mounted("/srv/a", "app.web"), mounted("/srv/a/inner", "app.web"), mounted("/var/log", "app.web"),
	}
	dump := &resource.DataCommand{Container: "app.db"}
	for want, rules := range map[string]resource.DataRules{
		"rows implicit cache /srv/a;":               {},
		"implicit /srv/a;rows":                      {Dump: dump, Dumped: []string{"rows"}, Exclude: []string{"cache"}},
		"rows cache /srv/a;implicit":                {Dump: dump},
		"rows implicit cache /srv/a /var/log /opt;": {Dump: dump, Dumped: []string{"rows"}, Include: []string{"rows", "/var/log", "/opt"}},
	} {
		sources := func(volumes []volume.Volume) string {
			var names []string
			for _, v := range volumes {
				names = append(names, v.Source)
			}
			return strings.Join(names, " ")
		}
		if c := ContentsOf("app", rules, used); sources(c.Copied)+";"+sources(c.Dumped) != want {
			t.Errorf("got %s;%s, want %s", sources(c.Copied), sources(c.Dumped), want)
		}
	}
}
