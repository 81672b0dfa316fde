package external

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
)

// tally gathers what a program found, and what its database could speak for.
type tally struct {
	// built is when the database was.
	built            time.Time
	packages         int
	covered          map[string]int
	findings         []policy.Finding
	lacking          []policy.Covered
	lifetimes        []policy.Lifetime
	gaps, notCovered []string
}

// count notes packages of an ecosystem, and whether the database has any record for that.
func (s *tally) count(ecosystem string, packages int, hasRecords bool) {
	s.packages += packages
	if !hasRecords {
		s.gap("the scanner's database has no record at all for %s", ecosystem)
		s.lacking = append(s.lacking, policy.Covered{Ecosystem: ecosystem, AdvisoryDate: s.built})
		return
	}
	if s.covered == nil {
		s.covered = map[string]int{}
	}
	s.covered[ecosystem] += packages
}

func (s *tally) gap(format string, args ...any) {
	if gap := fmt.Sprintf(format, args...); !slices.Contains(s.gaps, gap) {
		s.gaps = append(s.gaps, gap)
	}
}

// noteSystem records why an operating system's packages may not have been checked.
func (s *tally) noteSystem(os system, packages int, endOfLife bool) {
	switch {
	case os.id == "" && packages == 0:
		s.notCovered = append(s.notCovered, "the scanner recognised no operating system")
	case os.id == "":
		s.gap("it has a distribution's packages, but the scanner can't tell which distribution's")
	case packages == 0:
		s.gap("it is based on %s, but the scanner checked no package of that distribution", os)
	}
	if endOfLife {
		s.lifetimes = []policy.Lifetime{{Name: os.String()}}
	}
}

func (s *tally) assessment(platform string) policy.Assessment {
	if s.packages == 0 && len(s.gaps) == 0 {
		s.gap("no package was recognised")
	}
	a := policy.Assessment{
		Platform: platform, Packages: s.packages, Findings: s.findings,
		Gaps: s.gaps, Lacking: s.lacking, NotCovered: s.notCovered, Lifetimes: s.lifetimes,
	}
	for _, ecosystem := range slices.Sorted(maps.Keys(s.covered)) {
		a.Covered = append(a.Covered, policy.Covered{Ecosystem: ecosystem, Packages: s.covered[ecosystem], AdvisoryDate: s.built})
	}
	return a
}
