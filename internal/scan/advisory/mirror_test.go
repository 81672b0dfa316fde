package advisory

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	rootListPath = "/modified_id.csv"
	goListPath   = "/Go/modified_id.csv"
)

// export is the Go records of a mirror, by id.
type export map[string][]byte

// quiet is a feed whose newest record is of day 2.
func quiet(size int) export {
	records := export{}
	for i := range size {
		id := fmt.Sprintf("GO-%d", i)
		records[id] = record(id, 1+i%2, "Go")
	}
	return records
}

func (e export) lines(prefix string) []string {
	var lines []string
	for id, data := range e {
		lines = append(lines, line(imagetest.Must(osv.ParseRecord(data)).Modified, prefix+id))
	}
	return lines
}

func line(modified time.Time, id string) string {
	return modified.Format(time.RFC3339Nano) + "," + id + "\n"
}

func listOf(lines []string) []byte {
	slices.Sort(lines)
	slices.Reverse(lines)
	return []byte(strings.Join(lines, ""))
}

func (s *site) publishZip(e export) {
	var records [][]byte
	for _, id := range slices.Sorted(maps.Keys(e)) {
		records = append(records, e[id])
	}
	s.serve(goFeed, records...)
}

// publishLists serves all but the zip. The root list also has a record of npm, dated alive.
func (s *site) publishLists(e export, alive time.Time, more ...string) {
	s.mu.Lock()
	maps.DeleteFunc(s.handlers, func(path string, _ http.HandlerFunc) bool { return strings.HasSuffix(path, ".json") })
	s.mu.Unlock()
	for id, data := range e {
		s.handle("/Go/"+id+".json", serving(data, time.Time{}))
	}
	s.handle(goListPath, serving(listOf(e.lines("")), time.Time{}))
	s.handle(rootListPath, serving(listOf(slices.Concat(e.lines("Go/"), more, []string{line(alive, "npm/MAL-1")})), time.Time{}))
}

func (s *site) publish(e export, alive time.Time) {
	s.publishZip(e)
	s.publishLists(e, alive)
}

// indexed returns the hash of each record of the Go feed, and its summaries.
func (s *site) indexed(l *Library) (map[string][32]byte, []osv.Summary) {
	s.database(l, "Go")
	x := imagetest.Must(l.written(l.sources.mirrors[0].feed("Go")))
	sums := map[string][32]byte{}
	imagetest.Check(x.records.Each(func(r *osv.Record) error {
		if _, repeated := sums[r.ID]; repeated {
			s.Errorf("%s is there twice", r.ID)
		}
		sums[r.ID] = r.Sum()
		return nil
	}))
	return sums, l.summaries(x)
}

// wantAsAWholeDownload compares the site's index with that of a site that has never seen the mirror.
func (s *site) wantAsAWholeDownload() {
	s.Helper()
	newcomer := newSite(s.T)
	newcomer.now = s.now
	newcomer.handlers = s.handlers
	gotSums, gotSummaries := s.indexed(s.run(s.server.URL))
	wantSums, wantSummaries := newcomer.indexed(newcomer.run(newcomer.server.URL))
	if diff := cmp.Diff(wantSums, gotSums) + cmp.Diff(wantSummaries, gotSummaries); diff != "" {
		s.Errorf("the index differs from a whole download's:\n%s", diff)
	}
}

func TestAQuietFeedIsAsFreshAsItsMirror(t *testing.T) {
	s := newSite(t)
	s.publish(quiet(3), day(19))
	lasting := s.run(s.server.URL)
	s.wantDate(lasting, "Go", day(19))
	s.wantRequests(goFeed, rootListPath)
	before := s.contents()

	s.now = day(30)
	s.publish(quiet(3), day(29))
	s.wantDate(lasting, "Go", day(29))
	s.wantRequests(goFeed, rootListPath)
	s.wantStatus(imagetest.Must(s.run(s.server.URL).Status(t.Context())), "Go /Go/all.zip 3 27-01-29 false")
	s.wantDate(s.runWith(Options{Sources: []string{s.server.URL}, Offline: true}), "Go", day(29))
	s.wantPrinted("downloading", 1)
	for name, content := range s.contents() {
		if strings.HasSuffix(name, indexSuffix) && content != before[name] {
			t.Error("the index was written again for a new date")
		}
	}
}

func TestAMirrorThatStoppedGoesStale(t *testing.T) {
	lines := append(quiet(3).lines("Go/"), line(day(9), "npm/MAL-1"))
	needsRedating := append(slices.Clone(lines), line(day(25), "npm/MAL-2"))
	for name, root := range map[string]http.HandlerFunc{
		"it is left alone":             serving(listOf(lines), day(9)),
		"its files are copied again":   serving(listOf(lines), day(19)),
		"a line's future date arrives": serving(listOf(needsRedating), day(9)),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.publishZip(quiet(3))
			s.handle(rootListPath, root)
			s.wantDate(s.run(s.server.URL), "Go", day(9))
			s.now = day(30)
			s.wantDate(s.run(s.server.URL), "Go", day(9))
		})
	}
}

func TestARootListThatCannotBeUsedFreshensNothing(t *testing.T) {
	fresh := line(day(19), "npm/MAL-1")
	for name, c := range map[string]struct {
		root     http.HandlerFunc
		warnings int
	}{
		"missing":     {http.NotFound, 0},
		"forbidden":   {answering(http.StatusForbidden), 0},
		"empty":       {serving(nil, time.Time{}), 0},
		"failing":     {answering(http.StatusServiceUnavailable), 1},
		"a web page":  {serving([]byte("<html>"), time.Time{}), 1},
		"garbled":     {serving([]byte(fresh+"Go/GO-9\n"), time.Time{}), 1},
		"endless":     {serving([]byte(fresh+strings.Repeat("x", 50_000)), time.Time{}), 1},
		"cut off":     {breaking([]byte(fresh+line(day(18), "Go/GO-9")+"\n\n"), false), 1},
		"ahead of us": {serving([]byte(fresh+line(day(18), "Go/GO-9")), time.Time{}), 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.publishZip(quiet(2))
			s.handle(rootListPath, c.root)
			l := s.run(s.server.URL)
			s.wantFlaws(l, "Go", "GO-0 GO-1")
			s.wantDate(l, "Go", day(2))
			s.wantPrinted("warning:", c.warnings)
		})
	}
}

func TestARootListIsReadAsItWasSaved(t *testing.T) {
	s := newSite(t)
	s.publishZip(quiet(2))
	saved := "\uFEFF" + strings.ReplaceAll(line(day(19), "Golang/X-1")+"\n"+line(day(2), "Go/GO-1"), "\n", "\r\n")
	s.handle(rootListPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(strings.TrimSpace(saved))) })
	s.wantDate(s.run(s.server.URL), "Go", day(19))
}

func TestAFeedIsFreshOnlyUntilTheFirstRecordThatItLacks(t *testing.T) {
	s := newSite(t)
	s.publish(quiet(2), day(19))
	s.wantDate(s.run(s.server.URL), "Go", day(19))

	s.now = day(30)
	s.publishLists(quiet(2), day(29), line(day(15), "Go/GO-9"))
	s.wantStatus(imagetest.Must(s.run(s.server.URL).Update(t.Context(), nil)), "Go /Go/all.zip 2 27-01-15 false")
	s.wantPrinted("lacks GO-9, which its mirror lists", 1)
	s.now = day(31)
	s.wantDate(s.run(s.server.URL), "Go", day(15))
}

func TestRecordsThatTheZipLacksAreFetchedOneByOne(t *testing.T) {
	s := newSite(t)
	records := quiet(2)
	s.publishZip(records)
	records["GO-9"] = record("GO-9", 18, "Go")
	s.publishLists(records, day(19))
	l := s.run(s.server.URL)
	s.wantFlaws(l, "Go", "GO-0 GO-1 GO-9")
	s.wantDate(l, "Go", day(19))
	s.wantRequests(goFeed, rootListPath, goListPath, "/Go/GO-9.json")
}

func TestOnlyTheStartOfTheRootListIsRead(t *testing.T) {
	// The list has a line for every ten seconds of twenty days.
	var busy []string
	for at := day(0); at.Before(day(20)); at = at.Add(10 * time.Second) {
		busy = append(busy, line(at, "npm/MAL-2"))
	}
	s := newSite(t)
	records := export{"GO-1": record("GO-1", 16, "Go")}
	s.publishZip(records)
	s.publishLists(records, day(20), busy...)
	s.wantDate(s.run(s.server.URL), "Go", day(20))
	s.wantRequests(goFeed, rootListPath, rootListPath, rootListPath)
	s.wantSent(rootListPath, firstPrefix*(1+8+64))

	// From then on a day is enough, though the feed's newest record is older.
	s.now = s.now.Add(2 * time.Hour)
	s.wantDate(s.run(s.server.URL), "Go", day(20))
	s.wantSent(rootListPath, firstPrefix*(1+8))
}

func TestAMirrorsFreshnessTravelsInBundles(t *testing.T) {
	s := newSite(t)
	far := newSite(t)
	connected := s.run(s.server.URL)
	disconnected := far.runWith(Options{Sources: []string{s.server.URL}, Offline: true})
	s.publish(quiet(2), day(19))
	first := s.bundle(connected, disconnected, nil, "Go")
	far.wantDate(disconnected, "Go", day(19))

	s.now = day(30)
	far.now = day(30)
	s.publish(quiet(2), day(29))
	s.bundle(connected, disconnected, first, "Go")
	far.wantDate(disconnected, "Go", day(29))
	far.wantFlaws(disconnected, "Go", "GO-0 GO-1")
}

// changed is quiet(100) with one change of each kind.
func changed() export {
	records := quiet(100)
	records["GO-new"] = record("GO-new", 20, "Go")
	records["GO-late"] = record("GO-late", 1, "Go")
	records["GO-1"] = with(`"aliases": ["CVE-1"]`, record("GO-1", 20, "Go"))
	records["GO-2"] = withdrawn("GO-2", 20)
	delete(records, "GO-3")
	return records
}

// afterAChange returns a site that holds quiet(100), whose mirror has since published records.
func afterAChange(t *testing.T, records export) *site {
	s := newSite(t)
	s.publish(quiet(100), day(19))
	s.database(s.run(s.server.URL), "Go")
	s.takeRequests()
	clear(s.sent)
	s.now = day(22)
	s.publish(records, day(21))
	return s
}

func TestFewChangesAreFetchedWithoutTheZip(t *testing.T) {
	for _, list := range []string{goListPath, rootListPath} {
		s := afterAChange(t, changed())
		want := []string{"/Go/GO-1.json", "/Go/GO-2.json", "/Go/GO-3.json", "/Go/GO-late.json", "/Go/GO-new.json", goFeed, goListPath, rootListPath}
		if list == rootListPath {
			s.handle(goListPath, http.NotFound)
			want = append(want, rootListPath)
		}
		s.wantAsAWholeDownload()
		if got := slices.Sorted(slices.Values(s.takeRequests())); !slices.Equal(got, want) {
			t.Errorf("requested %v, want %v", got, want)
		}
		s.wantPrinted("updating 5 records", 1)

		s.now = day(23)
		s.database(s.run(s.server.URL), "Go")
		s.wantRequests(goFeed, rootListPath)
		s.wantSent(goFeed, 0)
	}
}

func TestAnyDoubtAboutAPatchMeansAWholeDownload(t *testing.T) {
	many := changed()
	for i := range 6 {
		id := fmt.Sprintf("GO-more-%d", i)
		many[id] = record(id, 20, "Go")
	}
	edited := quiet(100)
	edited["GO-1"] = with(`"aliases": ["CVE-1"]`, edited["GO-1"])
	shortened := changed()
	delete(shortened, "GO-4")
	sending := func(path string, content []byte) func(*site) {
		return func(s *site) { s.handle(path, serving(content, time.Time{})) }
	}
	for name, spoil := range map[string]func(*site){
		"many records changed":      func(s *site) { s.publish(many, day(21)) },
		"the list shows no change":  func(s *site) { s.publish(edited, day(21)) },
		"the list lost a line":      sending(goListPath, listOf(shortened.lines(""))),
		"the list is garbled":       sending(goListPath, []byte("<html>")),
		"a record is missing":       func(s *site) { s.handle("/Go/GO-new.json", http.NotFound) },
		"a record is garbled":       sending("/Go/GO-new.json", []byte("{")),
		"a record is another":       sending("/Go/GO-new.json", record("GO-other", 20, "Go")),
		"a record is an older copy": sending("/Go/GO-1.json", record("GO-1", 2, "Go")),
		"the index is damaged":      func(s *site) { s.change(inARecord) },
		"a week has passed":         func(s *site) { s.now = day(27) },
		"the list lags the zip": func(s *site) {
			s.handle(goListPath, serving(listOf(changed().lines("")), day(20)))
			s.handle(goFeed, serving(zipOf(slices.Collect(maps.Values(changed()))...), day(21)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := afterAChange(t, changed())
			spoil(s)
			s.wantAsAWholeDownload()
			s.wantPrinted("downloading", 2)
			s.wantPrinted("warning", 0)
		})
	}
}
