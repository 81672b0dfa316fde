package policy

import (
	"cmp"
	"fmt"
	"slices"
)

// InvalidAdvisory is a record that names an installed package, and can't be made sense of.
type InvalidAdvisory struct {
	Finding
	Problem string
}

func (i InvalidAdvisory) String() string {
	return fmt.Sprintf("%s %s can't be checked against the advisory %s: %s", i.Package, i.Version, i.ID, i.Problem)
}

// Assessment is what a scanner made of one platform of an image.
type Assessment struct {
	Platform string
	Packages int
	Findings []Finding
	// Gaps are the reasons why the findings may be incomplete.
	Gaps []string
	// NoAdvisories means that there were packages and no advisories at all. No waiver
	// covers that, since a checkout without the feeds would then turn the gate off.
	NoAdvisories bool
	// Covered is sorted by ecosystem.
	Covered []Covered
	// Lacking are the ecosystems that have no records, each with a gap. The cause may be
	// that the advisories predate a release, so their age is checked too.
	Lacking           []Covered
	InvalidAdvisories []InvalidAdvisory
	// NotCovered is what the scanner knows that it can't speak for, such as a C program that
	// no package owns. It is shown, and blocks nothing.
	NotCovered []string
	// Lifetimes are those of the image's releases, where their end is known.
	Lifetimes []Lifetime
	// Unidentified is the path of the program that the image starts, if no package owns it
	// and the scanner can't tell what it is.
	Unidentified string
}

// With adds what a supplementary set of advisories gave. A vulnerability that both found is one finding.
func (a Assessment) With(more Assessment) Assessment {
	a.InvalidAdvisories = slices.Concat(a.InvalidAdvisories, more.InvalidAdvisories)
	a.NoAdvisories = a.NoAdvisories || more.NoAdvisories
	a.Lifetimes = slices.Concat(a.Lifetimes, more.Lifetimes)
	a.Findings = slices.Clone(a.Findings)

	type key struct{ id, pkg, path string }
	index := make(map[key]int, len(a.Findings))
	for at, f := range a.Findings {
		index[key{f.ID, f.Package, f.Path}] = at
	}
	for _, f := range more.Findings {
		if at, known := index[key{f.ID, f.Package, f.Path}]; known {
			a.Findings[at] = a.Findings[at].mergedWith(f)
		} else {
			a.Findings = append(a.Findings, f)
		}
	}
	return a
}

// mergedWith keeps the higher rating, and applies unless both findings say that it doesn't.
func (f Finding) mergedWith(other Finding) Finding {
	f.Severity = max(f.Severity, other.Severity)
	f.Aliases = sortedSet(slices.Concat(f.Aliases, other.Aliases))
	f.PURL = cmp.Or(f.PURL, other.PURL)
	f.ProgramPURL = cmp.Or(f.ProgramPURL, other.ProgramPURL)
	f.Layer = cmp.Or(f.Layer, other.Layer)
	if other.NotAffected == "" {
		f.NotAffected = ""
	}
	// A note belongs to its own fix.
	switch f.Fixed {
	case other.Fixed:
		f.FixNote = cmp.Or(f.FixNote, other.FixNote)
	case "":
		f.Fixed = other.Fixed
		f.FixNote = other.FixNote
	}
	return f
}
