package osv

import (
	"cmp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/gate/policy"
)

// bugFixPrefixes start the ids of the bulletins that distributions issue for bugs and enhancements.
var bugFixPrefixes = strings.Fields(`ALBA- ALEA- ELBA- ELEA- RHBA- RHEA- RLBA- RLEA- RXBA- RXEA- MGAA-
	SUSE-RU- SUSE-OU- SUSE-FU- openSUSE-RU- openSUSE-OU- openSUSE-FU-`)

// whyHarmless returns why the record is about no vulnerability, or "".
func (h hit) whyHarmless() string {
	if h.notice != "" {
		return "it is an informational notice (" + h.notice + ")"
	}
	isBugFix := slices.ContainsFunc(bugFixPrefixes, func(prefix string) bool { return strings.HasPrefix(h.record.ID, prefix) })
	if isBugFix && h.record.detailed && len(h.record.cves) == 0 {
		return "it is a bug-fix bulletin that names no CVE"
	}
	return ""
}

// conclude completes a flaw from the entries that matched. If any applies, the others have no say.
func (s *search) conclude(flaw Vulnerability, hits []hit, mentions []mention, own *order) Vulnerability {
	if applying := slices.DeleteFunc(slices.Clone(hits), func(h hit) bool { return h.notAffected != "" }); len(applying) > 0 {
		hits = applying
	}
	flaw.NotAffected = slices.MinFunc(hits, func(a, b hit) int { return cmp.Compare(a.notAffected, b.notAffected) }).notAffected
	flaw.Fixed, flaw.Subscription = fixOf(hits, own)
	flaw.Severity = cmp.Or(s.distributionsRating(flaw.ID, hits), flaw.Severity)
	if familyOf(hits[0].ecosystem) == "go" {
		flaw.Imports = s.importsOf(flaw, hits, mentions)
	}
	return flaw
}

// fixOf returns the latest public fix or, if there is none, the latest that needs a subscription.
func fixOf(hits []hit, own *order) (fixed, subscription string) {
	var public, paid string
	for _, h := range hits {
		if needed := subscriptionFor(h.ecosystem); needed == "" {
			public = own.later(public, h.fixed)
		} else if h.fixed != "" {
			paid = own.later(paid, h.fixed)
			subscription = needed
		}
	}
	if public != "" {
		return public, ""
	}
	return paid, subscription
}

// distributionsRating returns how a distribution rates the flaw in its own package, if it does. It knows how the
// package was built and is used, which a CVSS score doesn't. The most specific of its ratings counts: that of
// the package in the release, then that of the CVE, then that of a bulletin with several.
func (s *search) distributionsRating(id string, hits []hit) policy.Severity {
	family := familyOf(hits[0].ecosystem)
	if !isDistribution(family) {
		return policy.Unrated
	}
	ofCVE := policy.Unrated
	for _, record := range s.current(id) {
		if len(record.cves) <= 1 && slices.Contains(record.families, family) {
			ofCVE = max(ofCVE, record.publishersRating)
		}
	}
	rating := policy.Unrated
	for _, h := range hits {
		rating = max(rating, cmp.Or(h.priority, ofCVE, h.record.publishersRating))
	}
	return rating
}

// importsOf returns the Go packages that a flaw is confined to, or nil if any part of the module may have it.
// GitHub's records list no packages, so they defer to the Go record for the same flaw and module.
func (s *search) importsOf(flaw Vulnerability, hits []hit, mentions []mention) []GoImport {
	var deciding []entry
	for _, h := range hits {
		if len(h.imports) > 0 || !strings.HasPrefix(h.record.ID, "GHSA-") {
			deciding = append(deciding, h.entry)
		}
	}
	if len(deciding) == 0 {
		deciding = s.goEntriesOf(flaw, mentions)
	}
	var imports []GoImport
	for _, e := range deciding {
		if len(e.imports) == 0 {
			return nil
		}
		imports = append(imports, e.imports...)
	}
	return imports
}

func (s *search) goEntriesOf(flaw Vulnerability, mentions []mention) []entry {
	var entries []entry
	for _, m := range mentions {
		record := s.recordOf(m)
		if record != nil && strings.HasPrefix(record.ID, "GO-") && (record.ID == flaw.ID || slices.Contains(flaw.Aliases, record.ID)) {
			entries = append(entries, m.entry)
		}
	}
	return entries
}
