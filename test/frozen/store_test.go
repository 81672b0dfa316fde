package frozen

import (
	"testing"
)

type verdicts struct {
	Images []struct {
		Name, Digest, Verdict string
		Findings              []struct {
			ID, Package, Version, Fixed, Severity, Platform string
			Waived                                          bool
		}
	}
}

// The registry that the base came from is gone, and the advisories were imported, so both can only come from .outfit.
func TestTheStoreGivesTheSameDigestsAndFindings(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		same[verdicts](s, "printed/mirror.json", s.onBothPlatforms("shop", "mirror", "--offline", "--json").Stdout)
		for _, cache := range []string{"packages", "memo-v1"} {
			s.remove("shop/.outfit/" + cache)
		}
		same[verdicts](s, "printed/mirror.json", s.onBothPlatforms("shop", "mirror", "--offline", "--json").Stdout)
		s.replace("shop/outfit.yaml", "id: CVE-2020-0002", "id: CVE-2020-9999")
		s.outfit("shop", "mirror", "--offline").Exits(3).Says("rejected", "CVE-2020-0002")
	})
}

func TestBundlesImportIntoAnEmptyFolderAndApplyOffline(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		s.remove("shop")
		s.remove("nodes")
		for _, name := range []string{"first", "second"} {
			exported := "bundles/" + name + ".json"
			pin := decode[struct{ Digest string }](s.read(exported)).Digest
			same[verdicts](s, exported, s.shop("bundle", "import", "bundles/"+name+".bundle", "--digest", pin, "--json").Stdout)
			s.supplySecrets()
			s.shop("apply", "--offline", "--locked", "--yes")
			s.holds(edition(name))
		}
	})
}

// The update leaves out most of what the site has from the first bundle, and replaces only files that the site knows it placed.
func TestASiteThatImportedABundleTakesItsUpdate(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		same[verdicts](s, "bundles/first.json", s.onBothPlatforms("disconnected", "mirror", "--offline", "--json").Stdout)
		same[verdicts](s, "bundles/second.json", s.outfit("disconnected", "bundle", "import", "bundles/second.bundle", "--json").Exits(0).Stdout)
		s.holds(map[string]string{"disconnected/outfit.yaml": s.read("shop/outfit.yaml")})
	})
}
