package external

import (
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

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
		"it is based on arch, but the scanner checked no package of that|": CrossCheck(covering("Go", nvd), arch, v1.ImageConfig{}),
		"|": CrossCheck(covering("Arch Linux"), arch, v1.ImageConfig{}),
		"damaged|its npm packages, which the scanner passed over": CrossCheck(covering("Debian:12"), npm, v1.ImageConfig{}),
		"no database that we read|":                               CrossCheckZot(covering(), arch, v1.ImageConfig{}),
	} {
		if said := strings.Join(got.Gaps, ";") + "|" + strings.Join(got.NotCovered, ";"); said != want {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}

func TestAServerThatAScannerDoesNotIdentifyIsNamed(t *testing.T) {
	const server = "/usr/local/bin/redis-server"
	own := scan.Inventory{
		Release:   scan.Release{ID: "debian", Version: "11"},
		Installed: []scan.Installed{{Ecosystem: "Bitnami", Package: scan.Package{Kind: scan.KindProgram, Name: "redis", Version: "7.2.4"}}},
		Commands:  map[string]scan.Command{"redis-server": {Path: server, Kind: scan.UpstreamCommand}},
	}
	config := v1.ImageConfig{Cmd: []string{"redis-server"}}
	packagesOnly := policy.Assessment{Covered: []policy.Covered{{Ecosystem: "Debian:11"}}}
	for name, got := range map[string]policy.Assessment{
		"Trivy": CrossCheck(packagesOnly, own, config),
		"Zot":   CrossCheckZot(packagesOnly, own, config),
	} {
		if got.Unidentified != server || len(got.NotCovered) != 1 || !strings.HasPrefix(got.NotCovered[0], "redis 7.2.4") {
			t.Errorf("%s: got %+v", name, got)
		}
		if len(got.Lifetimes) != 1 || got.Lifetimes[0].Name != "Debian 11" {
			t.Errorf("%s: got the lifetimes %v", name, got.Lifetimes)
		}
	}
	byProduct := policy.Assessment{Covered: []policy.Covered{{Ecosystem: "Debian:11"}, {Ecosystem: nvd}}}
	if got := CrossCheck(byProduct, own, config); got.Unidentified != "" || len(got.NotCovered) > 0 {
		t.Errorf("Grype: got %+v", got)
	}
}
