package oval

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The comments that Oracle gives its criteria. The markers of Ksplice and FIPS builds
// aren't needed, because the fixed version shows the same.
var (
	releaseComment      = regexp.MustCompile(`^Oracle Linux (\d+)\S* is installed$`)
	architectureComment = regexp.MustCompile(`^Oracle Linux arch is (\S+)$`)
	moduleComment       = regexp.MustCompile(`^Module (\S+) is enabled$`)
	fixComment          = regexp.MustCompile(`^(\S+) is earlier than (\S+)$`)
	platformName        = regexp.MustCompile(`^Oracle Linux (\d+)`)
)

const signatureComment = " is signed with "

// criteria is a node of a definition's tree of conditions.
type criteria struct {
	Operator string      `xml:"operator,attr"`
	Negate   bool        `xml:"negate,attr"`
	Tests    []criterion `xml:"criterion"`
	Children []criteria  `xml:"criteria"`
}

type criterion struct {
	Comment string `xml:"comment,attr"`
	Negate  bool   `xml:"negate,attr"`
}

// scope is where a fix applies. An empty field means everywhere.
type scope struct {
	release      string
	architecture string
	module       string
}

// fix is the version that repairs one binary package.
type fix struct {
	scope
	name    string
	version string
}

// fixes returns each distinct fix of the definition, with its release.
func (d *definition) fixes() ([]fix, error) {
	found, err := d.Criteria.fixes(scope{})
	if err != nil {
		return nil, err
	}
	var fixes []fix
	for _, f := range found {
		releases := []string{f.release}
		if f.release == "" {
			releases = d.releases()
		}
		if len(releases) == 0 {
			return nil, fmt.Errorf("it doesn't say which release of Oracle Linux its %s is for", f.name)
		}
		for _, release := range releases {
			f.release = release
			fixes = append(fixes, f)
		}
	}
	return mergeArchitectures(fixes), nil
}

func (d *definition) releases() []string {
	var releases []string
	for _, platform := range d.Platforms {
		if match := platformName.FindStringSubmatch(strings.TrimSpace(platform)); match != nil {
			releases = append(releases, match[1])
		}
	}
	return releases
}

// fixes returns those in c and below. A condition that isn't understood is left out, which can
// only make a fix apply more widely. A package whose fix isn't understood is an error.
func (c criteria) fixes(within scope) ([]fix, error) {
	if c.Negate || slices.ContainsFunc(c.Tests, func(test criterion) bool { return test.Negate }) {
		return nil, errors.New("it negates a criterion, which Outfit can't convert")
	}
	if c.Operator == "AND" || c.Operator == "" {
		within = within.narrowedBy(c.Tests)
	}
	var fixes []fix
	for _, test := range c.Tests {
		if match := fixComment.FindStringSubmatch(test.Comment); match != nil {
			fixes = append(fixes, fix{scope: within, name: match[1], version: match[2]})
		}
	}
	for _, child := range c.Children {
		below, err := child.fixes(within)
		if err != nil {
			return nil, err
		}
		fixes = append(fixes, below...)
	}
	for _, test := range c.Tests {
		if name, _, isSigned := strings.Cut(test.Comment, signatureComment); isSigned && len(fixes) == 0 {
			return nil, fmt.Errorf("it names the package %s, but no version that fixes it", name)
		}
	}
	return fixes, nil
}

func (s scope) narrowedBy(tests []criterion) scope {
	for _, test := range tests {
		if match := releaseComment.FindStringSubmatch(test.Comment); match != nil {
			s.release = match[1]
		}
		if match := architectureComment.FindStringSubmatch(test.Comment); match != nil {
			s.architecture = match[1]
		}
		if match := moduleComment.FindStringSubmatch(test.Comment); match != nil {
			s.module = match[1]
		}
	}
	return s
}

// mergeArchitectures drops repeats, and makes one fix of those that x86_64 and aarch64 share.
// Oracle publishes images for no other architecture.
func mergeArchitectures(fixes []fix) []fix {
	stated := map[fix]bool{}
	for _, f := range fixes {
		stated[f] = true
	}
	var merged []fix
	seen := map[fix]bool{}
	for _, f := range fixes {
		if stated[f.on("x86_64")] && stated[f.on("aarch64")] {
			f = f.on("")
		}
		if !seen[f] {
			seen[f] = true
			merged = append(merged, f)
		}
	}
	return merged
}

func (f fix) on(architecture string) fix {
	f.architecture = architecture
	return f
}
