package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Finding is one flaw in one package.
type Finding struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	Package string   `json:"package"`
	// Source is the distribution's source package, where that has another name.
	Source   string   `json:"source,omitempty"`
	Path     string   `json:"path"`
	Version  string   `json:"version"`
	Fixed    string   `json:"fixed"`
	Severity Severity `json:"severity"`
	Platform string   `json:"platform"`
	Blocking bool     `json:"blocking"`
	Waived   bool     `json:"waived"`
	// NotAffected says why the finding doesn't apply to this image. Such a finding never blocks.
	NotAffected string `json:"not_affected,omitempty"`
	// FixNote qualifies Fixed, as in "needs Ubuntu Pro", or says why Fixed is empty.
	FixNote string `json:"fix_note,omitempty"`
	// Layer is the one that brought the package, if the scanner knows.
	Layer Layer `json:"layer,omitzero"`
}

// Layer is one of an image's layers.
type Layer struct {
	// Number counts from 1, lowest first.
	Number int `json:"number"`
}

// Lifetime is how long a distribution's release gets public security updates.
type Lifetime struct {
	// Name is as people say it: "Debian 11".
	Name string
	// Ends is the first moment without updates.
	Ends time.Time
}

// Remedy says which version fixes the flaw.
func (f Finding) Remedy() string {
	if f.Fixed == "" && f.isMalware() {
		return "malware; remove it"
	} else if f.Fixed == "" {
		return "no fix yet"
	}
	return "fixed in " + f.Fixed
}

// isMalware reports whether OSV lists the package itself as malicious. No version fixes
// that, but removing it does.
func (f Finding) isMalware() bool {
	return slices.ContainsFunc(append([]string{f.ID}, f.Aliases...), func(id string) bool { return strings.HasPrefix(id, "MAL-") })
}

// InvalidAdvisory is a record that names an installed package, and can't be made sense of.
type InvalidAdvisory struct {
	Finding
	Problem string
}

// Assessment is what a scanner made of one platform of an image.
type Assessment struct {
	Platform string
	Packages int
	Findings []Finding
	// Gaps are the reasons why the findings may be incomplete.
	Gaps []string
	// NoAdvisories means that there were packages and no advisories whatever. No waiver
	// covers that, or a checkout without the feeds would turn the gate off.
	NoAdvisories bool
	// Covered is sorted by ecosystem.
	Covered []Covered
	// Lacking are the ecosystems that have no records, each with a gap. Old advisories are
	// just what would lack a new release, so their age counts too.
	Lacking           []Covered
	InvalidAdvisories []InvalidAdvisory
	// Unseen is what the scanner knows that it can't speak for, such as a C program that
	// no package owns. It is shown, and blocks nothing.
	Unseen []string
	// Lifetimes are those of the image's releases, where their end is known.
	Lifetimes []Lifetime
	// Unidentified is the path of the program that the image starts, if no package owns it
	// and the scanner can't tell what it is.
	Unidentified string
}

// With adds what a supplementary set of advisories gave. A flaw that both found is one finding, with the
// higher rating.
func (a Assessment) With(more Assessment) Assessment {
	a.Findings, a.InvalidAdvisories, a.NoAdvisories = slices.Clone(a.Findings), slices.Concat(a.InvalidAdvisories, more.InvalidAdvisories), a.NoAdvisories || more.NoAdvisories
	for _, f := range more.Findings {
		at := slices.IndexFunc(a.Findings, func(known Finding) bool {
			return known.ID == f.ID && known.Package == f.Package && known.Path == f.Path
		})
		if at < 0 {
			a.Findings = append(a.Findings, f)
			continue
		}
		known := &a.Findings[at]
		known.Severity, known.Fixed = max(known.Severity, f.Severity), cmp.Or(known.Fixed, f.Fixed)
		known.Aliases = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.Aliases, f.Aliases))))
	}
	return a
}
