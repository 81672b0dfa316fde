package osv

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"
)

const sampleSize = 64

// Summary counts and dates the records that one collection, such as a zip, has for one ecosystem.
type Summary struct {
	// Family and Releases are spelled as the records have them.
	Family   string   `json:"family"`
	Releases []string `json:"releases"`
	Records  int      `json:"records"`
	// Date is zero if no record is dated in the past.
	Date       time.Time `json:"date"`
	Downloaded bool      `json:"downloaded"`
	// Sample is the lowest hashes of the records' ids. Two editions of one collection
	// share most of theirs.
	Sample []uint32 `json:"sample"`
}

// Of reports whether h is for the ecosystem, in whatever release.
func (h Summary) Of(ecosystem string) bool { return familyOf(h.Family) == familyOf(ecosystem) }

// Supersedes reports whether h is an edition of other that is at least as recent.
func (h Summary) Supersedes(other Summary) bool {
	shared := 0
	for _, hash := range other.Sample {
		if _, found := slices.BinarySearch(h.Sample, hash); found {
			shared++
		}
	}
	return h.Of(other.Family) && 2*shared > len(other.Sample) && !h.Date.Before(other.Date)
}

// Tally works out the summaries of one collection. Its zero value is ready for use.
type Tally struct {
	families map[string]*Summary
	records  int
}

// Add counts a record, unless it is withdrawn. A date after now is ignored for good:
// time's passing must not make a record newer than the day on which it was read.
func (t *Tally) Add(r *Record, now time.Time) {
	if len(r.entries) == 0 {
		return
	}
	t.records++
	if t.families == nil {
		t.families = map[string]*Summary{}
	}
	for _, e := range r.entries {
		family := familyOf(e.ecosystem)
		if t.families[family] == nil {
			t.families[family] = &Summary{Family: Family(e.ecosystem)}
		}
		h := t.families[family]
		h.Family = min(h.Family, Family(e.ecosystem))
		h.Releases = inserted(h.Releases, e.ecosystem)
	}
	sum := sha256.Sum256([]byte(r.ID))
	for _, family := range r.families {
		h := t.families[family]
		if h == nil {
			continue
		}
		h.Records++
		h.Sample = inserted(h.Sample, binary.BigEndian.Uint32(sum[:]))
		h.Sample = h.Sample[:min(len(h.Sample), sampleSize)]
		if r.Modified.After(h.Date) && !r.Modified.After(now) {
			h.Date = r.Modified.UTC()
		}
	}
}

// All returns a summary for each ecosystem that any record names, sorted.
func (t *Tally) All() []Summary {
	var all []Summary
	for _, family := range slices.Sorted(maps.Keys(t.families)) {
		all = append(all, *t.families[family])
	}
	return all
}

// Summaries returns the ecosystems that the collection speaks for. If all its records name one ecosystem,
// it is that one's feed, and doesn't cover other ecosystems that some of its records mention.
func (t *Tally) Summaries() []Summary {
	all := t.All()
	if own := slices.DeleteFunc(slices.Clone(all), func(h Summary) bool { return h.Records < t.records }); len(own) > 0 {
		return own
	}
	return all
}

func inserted[T cmp.Ordered](sorted []T, value T) []T {
	i, found := slices.BinarySearch(sorted, value)
	if found {
		return sorted
	}
	return slices.Insert(sorted, i, value)
}

type coverage struct {
	// releases are dated by the summaries that have them, and families by all of theirs.
	releases, families map[string]time.Time
}

func coverageOf(summaries []Summary) coverage {
	byRelease := map[string][]Summary{}
	byFamily := map[string][]Summary{}
	for _, h := range summaries {
		byFamily[familyOf(h.Family)] = append(byFamily[familyOf(h.Family)], h)
		for _, release := range h.Releases {
			key := KeyOf(release, "").Ecosystem
			byRelease[key] = append(byRelease[key], h)
		}
	}
	return coverage{datesOf(byRelease), datesOf(byFamily)}
}

func datesOf(grouped map[string][]Summary) map[string]time.Time {
	dates := map[string]time.Time{}
	for key, summaries := range grouped {
		dates[key] = DateOf(summaries)
	}
	return dates
}

// DateOf dates one ecosystem by its largest summary or its largest download, whichever
// is older, each in its newest edition. So a few fresh records of one's own freshen
// nothing, and a few old ones age nothing.
func DateOf(summaries []Summary) time.Time {
	downloads := slices.DeleteFunc(slices.Clone(summaries), func(h Summary) bool { return !h.Downloaded })
	var dates []time.Time
	for _, among := range [][]Summary{summaries, downloads} {
		if len(among) == 0 {
			continue
		}
		largest := slices.MaxFunc(among, func(a, b Summary) int {
			return cmp.Or(cmp.Compare(a.Records, b.Records), a.Date.Compare(b.Date), slices.Compare(a.Sample, b.Sample))
		})
		date := largest.Date
		for _, h := range summaries {
			if h.Date.After(date) && h.Supersedes(largest) {
				date = h.Date
			}
		}
		dates = append(dates, date)
	}
	if len(dates) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(dates, time.Time.Compare)
}
