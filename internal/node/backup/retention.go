package backup

import (
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
)

// keptBeforeReleases is how many of the backups that were made for `once` steps stay, beside the others.
const keptBeforeReleases = 5

// period counts down the hours, days or the like that still get a backup kept.
type period struct {
	left int
	name func(time.Time) string
	last string
}

func (p *period) keeps(at time.Time) bool {
	if p.left == 0 || p.name(at) == p.last {
		return false
	}
	p.left--
	p.last = p.name(at)
	return true
}

func periodsOf(keep resource.Retention) []*period {
	by := func(layout string) func(time.Time) string {
		return func(at time.Time) string { return at.Format(layout) }
	}
	return []*period{
		{left: keep.Last, name: by(time.RFC3339Nano)},
		{left: keep.Hourly, name: by("2006-01-02 15 -0700")},
		{left: keep.Daily, name: by(time.DateOnly)},
		{left: keep.Weekly, name: func(at time.Time) string { return fmt.Sprint(at.ISOWeek()) }},
		{left: keep.Monthly, name: by("2006-01")},
		{left: keep.Yearly, name: by("2006")},
	}
}

// Expired returns the backups that can go, now that a new one has been made. Only those of its own series can, so
// that the backups of a new and empty machine never displace those of the one that it replaced.
func (c Catalogue) Expired(made Backup, keep resource.Retention, zone *time.Location) (expired []Backup) {
	ordinary := periodsOf(keep)
	beforeReleases := periodsOf(resource.Retention{Last: keptBeforeReleases})
	for i, b := range append([]Backup{made}, c.Of(made.Module)...) {
		if b.Series != made.Series {
			continue
		}
		periods := ordinary
		if b.Before != "" {
			periods = beforeReleases
		}
		kept := i == 0
		for _, p := range periods {
			kept = p.keeps(b.Time.In(zone)) || kept
		}
		if !kept {
			expired = append(expired, b)
		}
	}
	return expired
}
