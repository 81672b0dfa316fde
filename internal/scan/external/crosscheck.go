package external

import (
	"cmp"
	"fmt"
	"slices"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan"
	upstream "github.com/outfit/outfit/internal/scan/program"
)

// CrossCheck adds to Trivy's or Grype's assessment what Outfit's own inventory shows it to have passed
// over in silence.
func CrossCheck(a policy.Assessment, own scan.Inventory, config v1.ImageConfig) policy.Assessment {
	if len(a.Gaps) == 0 {
		a = withSkippedEcosystems(a, own)
	}
	a.Gaps = append(a.Gaps, own.Unreadable...)
	return withOwnKnowledge(a, own, config)
}

// CrossCheckZot adds what Zot doesn't tell: whether there was anything to find flaws in. It
// calls clean what it can't read, so it is believed only of what Outfit could read too.
func CrossCheckZot(a policy.Assessment, own scan.Inventory, config v1.ImageConfig) policy.Assessment {
	a.Packages = len(own.Installed) + len(own.Uncovered)
	a.Gaps = append(a.Gaps, own.Gaps...)
	return withOwnKnowledge(a, own, config)
}

func withSkippedEcosystems(a policy.Assessment, own scan.Inventory) policy.Assessment {
	hasSystem := own.Release.ID != "" || slices.ContainsFunc(own.Uncovered, func(pkg scan.Installed) bool { return pkg.Kind != scan.KindConda })
	coversSystem := slices.ContainsFunc(a.Covered, func(c policy.Covered) bool { return isSystem(c.Ecosystem) })
	if hasSystem && !coversSystem {
		name := cmp.Or(own.Release.ID, "a distribution")
		a.Gaps = append(a.Gaps, fmt.Sprintf("it is based on %s, but the scanner checked no package of that", name))
	}
	for _, ecosystem := range own.Ecosystems() {
		if !isSystem(ecosystem) && ecosystem != upstream.Ecosystem && !covers(a, ecosystem) {
			a.NotCovered = append(a.NotCovered, fmt.Sprintf("its %s packages, which the scanner passed over", ecosystem))
		}
	}
	return a
}

// withOwnKnowledge adds the release's end of life, and the servers and runtimes that the scanner didn't look at.
func withOwnKnowledge(a policy.Assessment, own scan.Inventory, config v1.ImageConfig) policy.Assessment {
	a.Lifetimes = append(a.Lifetimes, own.Lifetimes()...)
	coversPrograms := covers(a, upstream.Ecosystem) || covers(a, nvd)
	for _, pkg := range own.Installed {
		if pkg.Ecosystem == upstream.Ecosystem && !coversPrograms {
			a.NotCovered = append(a.NotCovered, fmt.Sprintf("%s %s, which only the built-in scanner holds to upstream's advisories", pkg.Name, pkg.Version))
		}
	}
	a.Unidentified = own.UnidentifiedStart(config, func(c scan.Command) bool { return c.Kind == scan.UpstreamCommand && !coversPrograms })
	return a
}

func covers(a policy.Assessment, ecosystem string) bool {
	return slices.ContainsFunc(a.Covered, func(c policy.Covered) bool { return c.Ecosystem == ecosystem })
}

func isSystem(ecosystem string) bool {
	return ecosystem != nvd && !slices.ContainsFunc(languages, func(l language) bool { return l.ecosystem == ecosystem })
}
