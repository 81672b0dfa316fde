package external

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan"
)

func TestWhatAScannerPassesOverInSilenceIsSaid(t *testing.T) {
	covering := func(ecosystems ...string) (a policy.Assessment) {
		for _, ecosystem := range ecosystems {
			a.Covered = append(a.Covered, policy.Covered{Ecosystem: ecosystem})
		}
		return a
	}
	arch := scan.Inventory{Release: scan.Release{ID: "arch"}, Gaps: []string{"no database that we read"}}
	npm := scan.Inventory{Installed: []scan.Installed{{Ecosystem: "Debian:12"}, {Ecosystem: "npm"}}, Unreadable: []string{"damaged"}}
	for want, got := range map[string]policy.Assessment{
		"it is based on arch, but the scanner checked no package of that|": CrossCheck(covering("Go", nvd), arch),
		"|": CrossCheck(covering("Arch Linux"), arch),
		"damaged|its npm packages, which the scanner passed over": CrossCheck(covering("Debian:12"), npm),
		"no database that we read|":                               CrossCheckZot(covering(), arch),
	} {
		if said := strings.Join(got.Gaps, ";") + "|" + strings.Join(got.Unseen, ";"); said != want {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}
