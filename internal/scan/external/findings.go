package external

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/gate/policy"
)

// severityOf reads a scanner's word. One that it doesn't know is unrated.
func severityOf(word string) policy.Severity {
	if strings.EqualFold(word, "negligible") {
		return policy.Low
	}
	var severity policy.Severity
	if severity.UnmarshalText([]byte(word)) != nil {
		return policy.Unrated
	}
	return severity
}

func isCVE(id string) bool { return strings.HasPrefix(id, "CVE-") }

// flawKey is one flaw in one installed package.
type flawKey struct{ id, pkg, version, path string }

func keyOf(id string, f policy.Finding) flawKey { return flawKey{id, f.Package, f.Version, f.Path} }

// mergeAliases returns a finding for each flaw in each package, under its CVE where one is
// named. A bulletin with several CVEs is a finding for each, so that a waiver for one of them
// doesn't admit the rest.
func mergeAliases(reported []policy.Finding) ([]policy.Finding, error) {
	cvesOf := map[flawKey][]string{}
	for _, f := range reported {
		if f.ID == "" || f.Package == "" {
			return nil, fmt.Errorf("it reports the flaw %q in the package %q, and both must be named; %s", f.ID, f.Package, checkVersion)
		}
		for _, id := range append([]string{f.ID}, f.Aliases...) {
			cvesOf[keyOf(id, f)] = append(cvesOf[keyOf(id, f)], namedCVEs(f)...)
		}
	}
	merged := map[flawKey]policy.Finding{}
	for _, f := range reported {
		ids := namedCVEs(f)
		if len(ids) == 0 {
			ids = cvesOf[keyOf(f.ID, f)]
		}
		if len(ids) == 0 {
			ids = []string{f.ID}
		}
		for _, id := range ids {
			merged[keyOf(id, f)] = combine(id, merged[keyOf(id, f)], f)
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b policy.Finding) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Package, b.Package), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Version, b.Version))
	}), nil
}

func namedCVEs(f policy.Finding) []string {
	if isCVE(f.ID) {
		return []string{f.ID}
	}
	return slices.DeleteFunc(slices.Clone(f.Aliases), func(id string) bool { return !isCVE(id) })
}

func combine(id string, earlier, f policy.Finding) policy.Finding {
	aliases := slices.DeleteFunc(slices.Concat(earlier.Aliases, f.Aliases, []string{f.ID}), func(alias string) bool {
		return alias == id || alias == "" || isCVE(alias)
	})
	slices.Sort(aliases)
	f.ID = id
	f.Aliases = slices.Compact(aliases)
	f.Severity = max(earlier.Severity, f.Severity)
	f.Fixed = cmp.Or(earlier.Fixed, f.Fixed)
	f.Source = cmp.Or(earlier.Source, f.Source)
	if f.Source == f.Package {
		f.Source = ""
	}
	return f
}
