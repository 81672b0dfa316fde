package frozen

import "testing"

func jobAt(edition string) map[string]string {
	return map[string]string{"interrupted/node/conf": edition, "interrupted/node/loaded": edition, "interrupted/node/last": edition}
}

// Only the journal says that the reload is owed, as the file that it follows was written already.
func TestANodeInMidReleaseConverges(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		same[status](s, "printed/status-unfinished.json", s.outfit("interrupted", "status", "--check", "--json").Exits(4).Stdout)
		s.outfit("interrupted", "apply", "--yes").Exits(0)
		s.holds(jobAt("second"))
		s.outfit("interrupted", "status", "--check").Exits(0)
	})
}

func TestANodeInMidReleaseRevertsToItsFallback(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		s.write("interrupted/node/ill", "")
		s.outfit("interrupted", "apply", "--yes").Exits(1).Says("one: reverted")
		s.holds(jobAt("first"))
	})
}
