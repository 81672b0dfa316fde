package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Finding is one vulnerability in one package.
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
	// CountsAs is the severity that the policy goes by. It differs from Severity only if that is Unrated.
	CountsAs Severity `json:"counts_as"`
	Platform string   `json:"platform"`
	Blocking bool     `json:"blocking"`
	Waived   bool     `json:"waived"`
	// NotAffected says why the finding doesn't apply to this image. Such a finding never blocks.
	NotAffected string `json:"not_affected,omitempty"`
	// FixNote qualifies Fixed, as in "needs Ubuntu Pro", or says why Fixed is empty.
	FixNote string `json:"fix_note,omitempty"`
	// PURL is the package URL of the installed package, if that is known.
	PURL string `json:"purl,omitempty"`
	// ProgramPURL is that of the Go program that the package is linked into, if any.
	ProgramPURL string `json:"-"`
	// VEXFile is the one that NotAffected comes from, if any.
	VEXFile string `json:"-"`
	// Layer is the one that brought the package, if the scanner knows.
	Layer Layer `json:"layer,omitzero"`
	// RunningOn names the nodes that already run a blocking finding. Only a plan or an apply sets it.
	RunningOn []string `json:"running_on,omitempty"`
}

// Layer is one of an image's layers.
type Layer struct {
	// Number counts from 1, lowest first.
	Number int           `json:"number"`
	Digest digest.Digest `json:"digest,omitempty"`
	// CreatedBy is the start of the build step that made the layer.
	CreatedBy string `json:"created_by,omitempty"`
}

// String returns "layer 2 (RUN apt-get install curl)", or "" for a layer that isn't known.
func (l Layer) String() string {
	switch {
	case l.Number == 0:
		return ""
	case l.CreatedBy != "":
		return fmt.Sprintf("layer %d (%s)", l.Number, l.CreatedBy)
	default:
		return fmt.Sprintf("layer %d (%.19s)", l.Number, l.Digest)
	}
}

// IDs returns the finding's id and its aliases.
func (f Finding) IDs() []string { return append([]string{f.ID}, f.Aliases...) }

// Remedy says which version fixes the vulnerability.
func (f Finding) Remedy() string {
	remedy := "fixed in " + f.Fixed
	if f.Fixed == "" && f.IsMalware() {
		remedy = "malware; remove it"
	} else if f.Fixed == "" {
		remedy = "no fix yet"
	}
	if f.FixNote != "" {
		remedy += " (" + f.FixNote + ")"
	}
	return remedy
}

// Rating returns the severity, and for an unrated finding also what the policy counts it as.
func (f Finding) Rating() string {
	if f.Severity == f.CountsAs || f.Severity != Unrated {
		return f.Severity.String()
	}
	return "unrated, counted as " + f.CountsAs.String()
}

// IsMalware reports whether OSV lists the package itself as malicious. No version fixes
// that, but removing it does.
func (f Finding) IsMalware() bool {
	isMalwareID := func(id string) bool { return strings.HasPrefix(id, "MAL-") }
	return isMalwareID(f.ID) || slices.ContainsFunc(f.Aliases, isMalwareID)
}

// purlType returns "deb" for pkg:deb/debian/curl.
func (f Finding) purlType() string {
	purlType, _, _ := strings.Cut(strings.TrimPrefix(f.PURL, "pkg:"), "/")
	return purlType
}

// AcrossPlatforms has each finding once, with all its platforms in Platform.
func AcrossPlatforms(findings []Finding) []Finding {
	type key struct {
		id, pkg, path, version, fixed, notAffected string
		severity                                   Severity
	}
	merged := []Finding{}
	index := map[key]int{}
	for _, f := range findings {
		k := key{f.ID, f.Package, f.Path, f.Version, f.Fixed, f.NotAffected, f.Severity}
		at, seen := index[k]
		if !seen {
			index[k] = len(merged)
			merged = append(merged, f)
		} else if !slices.Contains(strings.Split(merged[at].Platform, ", "), f.Platform) {
			merged[at].Platform += ", " + f.Platform
		}
	}
	return merged
}

// Decisive returns the findings that block, and those that a waiver or a VEX statement speaks of.
func Decisive(findings []Finding) []Finding {
	decisive := []Finding{}
	for _, f := range findings {
		if f.Blocking || f.Waived || f.VEXFile != "" {
			decisive = append(decisive, f)
		}
	}
	return decisive
}

// OnlyOn returns the platforms of some findings, or "" if those are all the platforms that were judged.
// The findings may be from AcrossPlatforms.
func (j Judgement) OnlyOn(findings ...Finding) string {
	var platforms []string
	for _, f := range findings {
		platforms = append(platforms, strings.Split(f.Platform, ", ")...)
	}
	platforms = sortedSet(platforms)
	if len(platforms) >= len(j.Platforms) {
		return ""
	}
	return strings.Join(platforms, ", ")
}

func sortedSet(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
