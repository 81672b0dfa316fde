package osv

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/gate/policy"
)

// flawsOf splits a record into one flaw per CVE, so that waiving one of a bulletin's
// CVEs doesn't waive the rest.
func (s *search) flawsOf(record *identity) []Vulnerability {
	names, ids := record.names, record.cves
	if len(ids) == 0 {
		names, _ = s.synonyms(names)
		ids = cvesIn(names)
		if len(ids) == 0 {
			ids = []string{slices.Min(names)}
		}
	}
	var flaws []Vulnerability
	for _, id := range ids {
		aliases, rating := s.synonyms([]string{id})
		for _, name := range names {
			if own, fits := s.ratingAs(name, id); fits {
				aliases = append(aliases, name)
				rating = max(rating, own)
			}
		}
		aliases = slices.DeleteFunc(distinct(aliases), func(name string) bool { return name == id })
		flaws = append(flaws, Vulnerability{ID: id, Aliases: aliases, Severity: max(rating, record.rating)})
	}
	return flaws
}

// ratingAs returns the rating of the record called name, unless name is known to mean
// another flaw than id.
func (s *search) ratingAs(name, id string) (rating policy.Severity, fits bool) {
	for _, record := range s.current(name) {
		if record.ID != name {
			continue
		}
		if len(record.cves) > 0 && !slices.Contains(record.cves, id) {
			return policy.Unrated, false
		}
		rating = max(rating, record.rating)
	}
	return rating, name == id || !isCVE(name)
}

// synonyms adds the names, and takes the highest rating, of the records that share one
// of names and describe a single flaw.
func (s *search) synonyms(names []string) ([]string, policy.Severity) {
	all := slices.Clone(names)
	rating := policy.Unrated
	for _, name := range names {
		for _, other := range s.current(name) {
			if len(other.cves) <= 1 {
				all = append(all, other.names...)
				rating = max(rating, other.rating)
			}
		}
	}
	return distinct(all), rating
}

func isCVE(name string) bool { return strings.HasPrefix(name, "CVE-") }

func cvesIn(names []string) []string {
	return distinct(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isCVE(name) }))
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
