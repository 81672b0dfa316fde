// Package osv matches packages against advisories in the OSV format, which it keeps in indexes.
package osv

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
)

// Record is the part of an advisory that decides a match.
type Record struct {
	identity
	entries []entry
}

// identity is what a record is called and how it rates its flaws.
type identity struct {
	ID        string
	Modified  time.Time
	withdrawn bool
	// rating is the highest of any kind. publishersRating is the one given as a word, not as a CVSS vector.
	rating, publishersRating policy.Severity
	// detailed is false for a record that went through an index of format 1, which kept no
	// publishersRating, no CVEs from "related", and no entry's details.
	detailed bool
	// names has every id that the record gives its flaws, its own first.
	names, cves []string
	// families are the ecosystems that it names, or just "" if it names no package.
	families []string
}

// entry is what a record says of one package, spelled as the record has it.
type entry struct {
	ecosystem, name string
	ranges          []versionRange
	versions        []string
	priority        policy.Severity
	details
}

// details narrow down where an entry applies.
type details struct {
	// otherNames are those of the binary packages that Ubuntu builds from a source, or a NuGet package's in lower case.
	otherNames []string
	// streams are the RPM module streams that the entry is for, such as nodejs:20, where the record says.
	streams []string
	// notice is the kind of an informational record of RustSec's, such as "unmaintained".
	notice  string
	imports []GoImport
}

// GoImport is the part of a Go package that has a vulnerability. An empty list rules nothing out.
type GoImport struct {
	Path    string   `json:"path"`
	GOOS    []string `json:"goos"`
	GOARCH  []string `json:"goarch"`
	Symbols []string `json:"symbols"`
}

func (d details) isEmpty() bool {
	return len(d.otherNames)+len(d.streams)+len(d.notice)+len(d.imports) == 0
}

type versionRange struct {
	Type   string  `json:"type"`
	Events []event `json:"events"`
}

type event struct {
	Introduced   string `json:"introduced"`
	Fixed        string `json:"fixed"`
	LastAffected string `json:"last_affected"`
	Limit        string `json:"limit"`
}

// UnmarshalJSON leaves an event with a key that isn't OSV's empty, and so faulty: a misspelt
// "fixed" must not pass for there being no fix.
func (e *event) UnmarshalJSON(data []byte) error {
	var keys map[string]string
	err := json.Unmarshal(data, &keys)
	*e = event{keys["introduced"], keys["fixed"], keys["last_affected"], keys["limit"]}
	for key := range keys {
		if !slices.Contains([]string{"introduced", "fixed", "last_affected", "limit"}, key) {
			*e = event{}
		}
	}
	return err
}

// published is a record's JSON.
type published struct {
	ID        string            `json:"id"`
	Modified  time.Time         `json:"modified"`
	Withdrawn string            `json:"withdrawn"`
	Summary   string            `json:"summary"`
	Aliases   []string          `json:"aliases"`
	Upstream  []string          `json:"upstream"`
	Related   lenient[[]string] `json:"related"`
	Affected  []affected        `json:"affected"`
	rated
}

type affected struct {
	Package struct {
		Ecosystem string `json:"ecosystem"`
		Name      string `json:"name"`
		PURL      string `json:"purl"`
	} `json:"package"`
	Ranges   []versionRange `json:"ranges"`
	Versions []string       `json:"versions"`
	rated
}

// ParseRecord reads one advisory. It refuses one of which it can't tell the packages,
// since skipping it might admit what it describes. A faulty range is left for Match to
// report: public feeds hold a few, and each concerns one package only.
func ParseRecord(data []byte) (*Record, error) {
	var p published
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, err
	}
	if p.ID == "" {
		return nil, errors.New("it has no id")
	}
	if _, err := time.Parse(time.RFC3339, p.Withdrawn); err != nil && p.Withdrawn != "" {
		return nil, fmt.Errorf("%s: withdrawn is %q, which is not a time", p.ID, p.Withdrawn)
	}
	r := &Record{identity: identity{
		ID:               p.ID,
		Modified:         p.Modified,
		withdrawn:        p.Withdrawn != "",
		rating:           p.rating(),
		publishersRating: p.publishersRating(),
		detailed:         true,
		names:            p.names(),
	}}
	r.cves = cvesIn(r.names)
	for _, a := range p.Affected {
		switch pkg := a.Package; {
		case pkg.Name+pkg.Ecosystem+pkg.PURL == "": // it is about a git repository
		case r.withdrawn:
			r.families = append(r.families, familyOf(pkg.Ecosystem))
		case pkg.Name == "" || pkg.Ecosystem == "":
			return nil, fmt.Errorf("%s: a package lacks its name or ecosystem", p.ID)
		default:
			ranges := slices.DeleteFunc(a.Ranges, func(r versionRange) bool { return r.Type == "GIT" })
			r.entries = append(r.entries, entry{pkg.Ecosystem, pkg.Name, ranges, a.Versions, a.priority(), a.details(p.Summary)})
			r.families = append(r.families, familyOf(pkg.Ecosystem))
		}
	}
	r.families = distinct(r.families)
	if len(r.families) > 0 {
		return r, nil
	}
	r.families = []string{""}
	if !r.withdrawn && slices.ContainsFunc(p.Affected, affected.needsAnEcosystem) {
		return nil, fmt.Errorf("%s: it has an ECOSYSTEM range, but names no package", p.ID)
	}
	return r, nil
}

// names returns the record's id, and then the other ids of its vulnerabilities. "related" is meant for
// different vulnerabilities, but several distributions list a bulletin's CVEs there and nowhere else.
func (p *published) names() []string {
	names := slices.Concat([]string{p.ID}, p.Aliases, p.Upstream)
	isBulletin := slices.ContainsFunc(p.Affected, func(a affected) bool { return isDistribution(a.Package.Ecosystem) })
	if isBulletin && !slices.ContainsFunc(names, isCVE) {
		names = append(names, cvesIn(p.Related.value)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (a affected) details(title string) details {
	d := details{notice: a.DatabaseSpecific.Informational.value}
	switch familyOf(a.Package.Ecosystem) {
	case "go":
		d.imports = a.EcosystemSpecific.Imports.value
	case "nuget":
		d.otherNames = []string{strings.ToLower(a.Package.Name)}
	case "ubuntu":
		d.otherNames = a.binaries()
	}
	if stream := a.EcosystemSpecific.Modularity.value; stream != "" {
		d.streams = []string{stream}
	} else if isModular(firstFix(a.Ranges)) {
		d.streams = streamName.FindAllString(title, -1)
	}
	return d
}

// binaries leaves out the kernels' packages, which are thousands, and of no use in an image.
func (a affected) binaries() []string {
	var names []string
	for _, binary := range a.EcosystemSpecific.Binaries.value {
		if binary.Name != "" && !strings.HasPrefix(a.Package.Name, "linux") {
			names = append(names, binary.Name)
		}
	}
	return distinct(names)
}

func (a affected) needsAnEcosystem() bool {
	return slices.ContainsFunc(a.Ranges, func(r versionRange) bool { return r.Type == "ECOSYSTEM" })
}

func familyOf(ecosystem string) string { return strings.ToLower(Family(ecosystem)) }

// keys returns each key under which the entry is found.
func (e entry) keys() []Key {
	keys := []Key{KeyOf(e.ecosystem, e.name)}
	for _, name := range e.otherNames {
		keys = append(keys, otherKey(keys[0].Ecosystem, name))
	}
	return keys
}

// otherKey keeps other names apart from packages' own: a binary package may share its name with an unrelated source.
func otherKey(ecosystem, name string) Key { return Key{ecosystem, "\x00" + name} }

// replacedIn reports whether one of others is a newer copy of r that speaks for the
// family. Distributions have each published their own record under a CVE's id, so a copy
// about one ecosystem takes nothing from another. Nor does one dated in the future, which
// no later correction could outrank.
func (r *identity) replacedIn(family string, others []*identity, now time.Time) bool {
	return slices.ContainsFunc(others, func(other *identity) bool {
		isNewer := other.Modified.After(r.Modified) || other.Modified.Equal(r.Modified) && other.detailed && !r.detailed
		return other.ID == r.ID && isNewer && !other.Modified.After(now) &&
			(slices.Contains(other.families, family) || other.withdrawn && slices.Equal(other.families, []string{""}))
	})
}

// replaced reports whether newer copies leave nothing of r.
func (r *identity) replaced(others []*identity, now time.Time) bool {
	return !slices.ContainsFunc(r.families, func(family string) bool { return !r.replacedIn(family, others, now) })
}
