package osv

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/google/osv-scalibr/semantic"
)

// semverEcosystem is one whose order is plain SemVer.
const semverEcosystem = "npm"

// order places versions around an installed one, in one ecosystem's order.
type order struct {
	ecosystem, installed string
	parsed               semantic.Version
	parseErr             error
	// placed spares most comparisons: a package's records list the same versions over and over.
	placed map[string]int
}

func newOrder(ecosystem, installed string) *order {
	ecosystem = VersionOrder(ecosystem)
	parsed, err := semantic.Parse(installed, ecosystem)
	return &order{ecosystem, installed, parsed, err, map[string]int{}}
}

// place compares the installed version with another.
func (o *order) place(version string) (int, error) {
	if result, known := o.placed[version]; known {
		return result, nil
	}
	if o.parseErr != nil {
		return 0, incomparable(o.installed, version, o.parseErr)
	}
	result, err := o.parsed.CompareStr(version)
	if err != nil {
		return 0, incomparable(o.installed, version, err)
	}
	o.placed[version] = result
	return result, nil
}

// is reports whether listed spells the installed version, as 1.0 does 1.0.0 on PyPI.
func (o *order) is(listed string) bool {
	if listed == o.installed || listed == "v"+o.installed {
		return true
	}
	result, err := o.place(listed)
	return err == nil && result == 0
}

func (o *order) compare(a, b string) (int, error) {
	parsed, err := semantic.Parse(a, o.ecosystem)
	result := 0
	if err == nil {
		result, err = parsed.CompareStr(b)
	}
	if err != nil {
		return 0, incomparable(a, b, err)
	}
	return result, nil
}

// later returns the later of two fixes, either of which may be missing. Where the order
// can't tell, their text does, so that the answer doesn't depend on which came first.
func (o *order) later(a, b string) string {
	if a == "" || b == "" || a == b {
		return cmp.Or(a, b)
	}
	result, _ := o.compare(a, b) // zero with an error
	if cmp.Or(result, strings.Compare(a, b)) > 0 {
		return a
	}
	return b
}

func incomparable(a, b string, cause error) error {
	return fmt.Errorf("the versions %q and %q can't be compared: %w", a, b, cause)
}
