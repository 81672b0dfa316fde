package external

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan"
)

// CrossCheck adds to a program's assessment what Outfit's own index shows it to have passed
// over in silence.
func CrossCheck(a policy.Assessment, own scan.Inventory) policy.Assessment {
	covers := func(fits func(ecosystem string) bool) bool {
		return slices.ContainsFunc(a.Covered, func(c policy.Covered) bool { return fits(c.Ecosystem) })
	}
	if len(a.Gaps) == 0 {
		if (own.Release.ID != "" || len(own.Uncovered) > 0) && !covers(isSystem) {
			a.Gaps = append(a.Gaps, fmt.Sprintf("it is based on %s, but the scanner checked no package of that", cmp.Or(own.Release.ID, "a distribution")))
		}
		for _, ecosystem := range slices.DeleteFunc(own.Ecosystems(), isSystem) {
			if !covers(func(covered string) bool { return covered == ecosystem }) {
				a.Unseen = append(a.Unseen, fmt.Sprintf("its %s packages, which the scanner passed over", ecosystem))
			}
		}
	}
	a.Gaps = append(a.Gaps, own.Unreadable...)
	return a
}

func isSystem(ecosystem string) bool {
	return ecosystem != nvd && !slices.ContainsFunc(languages, func(l language) bool { return l.ecosystem == ecosystem })
}

// CrossCheckZot adds what Zot doesn't tell: whether there was anything to find flaws in. It
// calls clean what it can't read, so it is believed only of what Outfit could read too.
func CrossCheckZot(a policy.Assessment, own scan.Inventory) policy.Assessment {
	a.Packages, a.Gaps = len(own.Installed)+len(own.Uncovered), append(a.Gaps, own.Gaps...)
	return a
}
