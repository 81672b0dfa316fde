package advisory

import (
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAFeedIsDatedByLastModifiedUnlessThatIsInTheFuture(t *testing.T) {
	for lastModified, want := range map[time.Time]time.Time{{}: day(2), day(10): day(10), day(25): day(2)} {
		s := newSite(t)
		s.handle(goFeed, serving(zipOf(record("A", 2, "Go"), record("B", 26, "Go")), lastModified))
		s.wantDate(s.run(s.server.URL), "Go", want)
		s.now = day(30)
		s.wantDate(s.runWith(Options{Sources: []string{s.server.URL}, Offline: true}), "Go", want)
	}
}

func TestAFutureDateDoesNotComeToCountByWaiting(t *testing.T) {
	s := newSite(t)
	source := s.file("all.zip", zipOf(record("A", 2, "Go"), record("B", 25, "Go"), record("C", 25, "npm")))
	s.database(s.run(source))
	s.now = day(26)
	s.wantDate(s.run(source), "Go", day(2))
	s.wantDate(s.run(source), "npm", time.Time{})
}

func TestDatesTakenByAWrongClockAreTakenAgain(t *testing.T) {
	s := newSite(t)
	source := s.file("all.zip", zipOf(record("A", 2, "Go"), record("B", 25, "Go")))
	s.now = day(1)
	s.wantDate(s.run(source), "Go", time.Time{})
	s.now = day(30)
	s.wantStatus(imagetest.Must(s.run(source).Update(t.Context(), nil)), "Go "+source+" 2 27-01-25 true")
	s.now = day(20)
	s.wantDate(s.run(source), "Go", day(2))
}

func TestOnlyANewEditionFreshensAStaleFeed(t *testing.T) {
	s := newSite(t)
	edition := func(modified int) []byte {
		return zipOf(record("A", 1, "Go"), record("B", 1, "Go"), record("C", modified, "Go"))
	}
	s.handle(goFeed, serving(edition(2), time.Time{}))
	private := s.file("ours.json", record("OURS-1", 19, "Go"))
	many := s.file("ours.zip", zipOf(record("OURS-1", 19, "Go"), record("OURS-2", 1, "Go"), record("OURS-3", 1, "Go"), record("OURS-4", 1, "Go")))
	s.wantDate(s.run(s.server.URL, private), "Go", day(2))
	s.wantDate(s.run(s.server.URL, many), "Go", day(2))
	s.wantDate(s.run(s.file("all.zip", edition(2)), private), "Go", day(2))
	s.wantDate(s.run(s.file("all.zip", edition(9)), s.file("old.json", record("OURS-1", 1, "Go"))), "Go", day(9))

	s.imports(s.file("all.zip", edition(10)))
	s.wantDate(s.run(s.server.URL), "Go", day(10))
	s.imports(private)
	s.imports(s.file("all.zip", edition(5)))
	s.wantDate(s.run(s.server.URL), "Go", day(10))
	s.wantStatus(s.imports(s.file("all.zip", edition(12))), "Go imports 4 27-01-12 true")
	s.wantDate(s.run(), "Go", day(12))
}
