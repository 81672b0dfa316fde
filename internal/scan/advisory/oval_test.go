package advisory

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	oracle9    = "Oracle Linux:9"
	oraclePath = "/https/linux.oracle.com/security/oval/" + oracleFile
)

func ovalSample(suffix string) []byte {
	return imagetest.Must(os.ReadFile("../oval/testdata/com.oracle.elsa-all.xml" + suffix))
}

// wantOracle checks one finding, and that the feed is dated by when Oracle generated it.
func (s *site) wantOracle(l *Library) {
	s.Helper()
	flaws, err := s.database(l, oracle9).Find(osv.Query{Ecosystem: oracle9, Name: "ciphers", Version: "1:3.0.7-27.el9"})
	if err != nil || len(flaws) != 2 || flaws[0].ID != "CVE-2099-1" || flaws[0].Severity.String() != "high" {
		s.Errorf("found %v, %v", flaws, err)
	}
	s.wantDate(l, oracle9, day(10).Add(6*time.Hour))
}

func TestOraclesFeedComesFromEveryKindOfSource(t *testing.T) {
	served := serving(ovalSample(".bz2"), time.Time{})
	for name, open := range map[string]func(*site) *Library{
		"a file":           func(s *site) *Library { return s.run(s.file(oracleFile, ovalSample(".bz2"))) },
		"an unpacked file": func(s *site) *Library { return s.run(s.file("oracle.XML", ovalSample(""))) },
		"a folder": func(s *site) *Library {
			folder := filepath.Dir(s.file("com.oracle.elsa-ol9.xml", ovalSample("")))
			imagetest.WriteFile(filepath.Join(folder, "pom.xml"), []byte("<project/>"))
			return s.run(folder)
		},
		"a URL": func(s *site) *Library {
			s.handle("/ol.xml.bz2", served)
			return s.run(s.server.URL + "/ol.xml.bz2")
		},
		"a mirror": func(s *site) *Library {
			s.handle("/osv/Oracle Linux/"+oracleFile, served)
			return s.run(s.server.URL + "/osv")
		},
		"OSV's mirror by name": func(s *site) *Library {
			s.handle(oraclePath, served)
			return s.run(PublicFeeds + "/")
		},
		"an import, offline": func(s *site) *Library {
			s.imports(s.file(oracleFile, ovalSample(".bz2")))
			return s.runWith(Options{DefaultFeed: true, Offline: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.wantOracle(open(s))
		})
	}
}

func TestOraclesFeedIsFetchedByDefaultAndTravelsInBundles(t *testing.T) {
	s := newSite(t)
	s.handle(oraclePath, serving(ovalSample(".bz2"), time.Time{}))
	connected := s.runWith(Options{DefaultFeed: true})
	s.wantOracle(connected)
	s.wantRequests(oraclePath)
	s.wantStatus(imagetest.Must(connected.Status(t.Context())), "Oracle Linux "+OracleFeed+" 4 27-01-10 false")

	far := newSite(t)
	disconnected := far.runWith(Options{DefaultFeed: true, Offline: true})
	s.bundle(connected, disconnected, nil, oracle9)
	far.wantOracle(disconnected)
}

func TestADamagedOVALFileIsRefused(t *testing.T) {
	s := newSite(t)
	whole := ovalSample(".bz2")
	s.wantFailure(s.run(s.file(oracleFile, whole[:len(whole)-5])), oracle9, oracleFile, "Oracle's OVAL", "unexpected EOF")
	s.wantFailure(s.run(s.file("pom.xml", []byte("<project/>"))), oracle9, "pom.xml", "<project>")
	s.handle(oraclePath, serving([]byte("<html>Moved</html>"), time.Time{}))
	s.wantFailure(s.runWith(Options{DefaultFeed: true}), oracle9, OracleFeed, "Oracle's OVAL")
}
