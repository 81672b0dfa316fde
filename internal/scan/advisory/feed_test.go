package advisory

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const goFeed = "/Go/all.zip"

func answering(code int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if len(header) == 2 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(code)
	}
}

// breaking sends half of what it promises, and then stalls or hangs up.
func breaking(content []byte, stall bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		imagetest.Must(w.Write(content[:len(content)/2]))
		if w.(http.Flusher).Flush(); stall {
			<-r.Context().Done()
		}
	}
}

func TestOnlyNeededFeedsAreFetchedOnceHoweverManyAsk(t *testing.T) {
	s := newSite(t)
	s.serve("/osv/Rocky Linux/all.zip", record("A", 1, "Rocky Linux:9"))
	var callers sync.WaitGroup
	for range 3 { // as if processes
		l := s.runWith(Options{Sources: []string{s.server.URL + "/osv/"}, Progress: progress.NewLines(io.Discard)})
		for range 8 {
			callers.Go(func() { s.wantFlaws(l, "Rocky Linux:9", "A") })
		}
	}
	callers.Wait()
	s.wantRequests("/osv/Rocky%20Linux/all.zip", "/osv"+rootListPath)
	s.wantStatus(imagetest.Must(s.run(s.server.URL+"/osv").Status(t.Context())), "Rocky Linux /osv/Rocky%20Linux/all.zip 1 27-01-01 false")
	s.wantRequests()
}

func TestAURLOfAZipOrRecordIsAlwaysNeeded(t *testing.T) {
	s := newSite(t)
	s.serve("/ours.ZIP", record("A", 1, "Go"))
	s.handle("/b.json", serving(record("B", 1, "Go"), time.Time{}))
	l := s.run(s.server.URL+"/ours.ZIP?v=1", s.server.URL+"/b.json")
	s.database(l, "npm")
	s.wantRequests("/ours.ZIP", "/b.json")
	s.wantFlaws(l, "Go", "A B")
	s.wantRequests()
}

func TestAFeedIsAskedAgainAfterAnHourConditionally(t *testing.T) {
	for _, lastModified := range [][2]time.Time{{}, {day(2), day(4)}} {
		s := newSite(t)
		s.handle(goFeed, serving(zipOf(record("A", 1, "Go")), lastModified[0]))
		lasting := s.run(s.server.URL)
		first := s.database(lasting, "Go")
		s.wantRequests(goFeed, rootListPath)

		s.now = s.now.Add(59 * time.Minute)
		s.wantFlaws(s.run(s.server.URL), "Go", "A")
		s.wantRequests()

		s.now = s.now.Add(2 * time.Minute)
		s.wantFlaws(s.run(s.server.URL), "Go", "A")
		if s.database(lasting, "Go") != first {
			t.Error("what had been worked out was dropped, though nothing changed")
		}
		s.wantRequests(goFeed, rootListPath)
		s.wantPrinted("downloading", 1)

		s.handle(goFeed, serving(zipOf(record("B", 3, "Go")), lastModified[1]))
		s.now = s.now.Add(61 * time.Minute)
		s.wantFlaws(s.runWith(Options{Sources: []string{s.server.URL}, Offline: true}), "Go", "A")
		s.wantFlaws(lasting, "Go", "B")
		s.wantRequests(goFeed, rootListPath)
		if flaws, err := first.Find(osv.Query{Ecosystem: "Go", Name: "p", Version: "2.0.0"}); err != nil || len(flaws) != 1 || flaws[0].ID != "A" {
			t.Errorf("a database in use during the swap gave %v, %v", flaws, err)
		}
	}
}

func TestABrokenDownloadLeavesTheOldIndexInUse(t *testing.T) {
	good := zipNamed("%d.json", zip.Store, record("B", 9, "Go"))
	sending := func(content []byte) http.HandlerFunc { return serving(content, time.Time{}) }
	for want, handler := range map[string]http.HandlerFunc{
		"broke off":            breaking(good, false),
		"stalled":              breaking(good, true),
		"not a whole zip":      sending(good[:len(good)-30]),
		"checksum":             sending(bytes.Replace(good, []byte(`"B"`), []byte(`"C"`), 1)),
		"as OSV's JSON":        sending(nil),
		"no records":           sending(zipOf()),
		"no records for Go":    sending(zipOf(record("B", 9, "npm"))),
		"older than the last":  serving(zipOf(record("B", 4, "Go")), day(19)),
		"x/1.json":             sending(zipOf(record("B", 9, "Go"), []byte("{"))),
		"limit of 4KiB":        sending(make([]byte, 5000)),
		"larger than":          func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 50_000)) },
		"503":                  answering(http.StatusServiceUnavailable),
		"403":                  answering(http.StatusForbidden),
		"asks for a wait of 1": answering(http.StatusTooManyRequests, "Retry-After", "3600"),
		"redirects without":    answering(http.StatusFound, "Location", goFeed),
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t)
			s.serve(goFeed, record("A", 5, "Go"))
			s.database(s.run(s.server.URL), "Go")
			before := s.contents()

			s.handle(goFeed, handler)
			s.now = day(21)
			l := s.run(s.server.URL)
			if l.options.Web.MaxDownload = 4096; want == "stalled" {
				l.options.Web.Patience = 100 * time.Millisecond
			}
			s.wantFlaws(l, "Go", "A")
			l.Recheck()
			s.wantDate(l, "Go", day(5))
			s.wantPrinted("warning: the advisories at "+s.server.URL+goFeed, 1)
			_, err := l.Update(t.Context(), nil)
			s.wantError(err, want, "stays in use")
			if !maps.Equal(s.contents(), before) {
				t.Error("the folder changed")
			}
		})
	}
}

func TestPassingFailuresAreRetried(t *testing.T) {
	s := newSite(t)
	long, short := zipOf(record("A", 1, "Go"), record("B", 1, "Go"), record("C", 1, "Go"), record("D", 1, "Go")), zipOf(record("A", 1, "Go"))
	answers := []http.HandlerFunc{answering(http.StatusTooManyRequests, "Retry-After", "1"), answering(http.StatusBadGateway), breaking(long, false), serving(short, day(1))}
	var asked atomic.Int32
	s.handle(goFeed, func(w http.ResponseWriter, r *http.Request) { answers[asked.Add(1)-1](w, r) })
	s.wantFlaws(s.run(s.server.URL), "Go", "A")
	s.wantRequests(goFeed, goFeed, goFeed, goFeed, rootListPath)
	s.wantPrinted("429 Too Many Requests; waiting 1s, as it asks", 1)
}

func TestAFeedThatWasNeverDownloadedFailsOnlyItsOwnImages(t *testing.T) {
	s := newSite(t)
	s.serve("/npm/all.zip", record("A", 1, "npm"))
	l := s.run(s.server.URL)
	for range 2 {
		s.wantFailure(l, "Go", goFeed, "404", "outfit advisories import", "--offline", "gate.advisories: []")
		l.Recheck()
	}
	s.wantFlaws(l, "npm", "A")
	s.wantFailure(l, "..", "has no name")
	s.wantFailure(s.runWith(Options{Sources: []string{s.server.URL}, Offline: true}), "Go", "--offline forbids")
	s.wantRequests(goFeed, "/npm/all.zip", rootListPath)

	s.handle(goFeed, answering(http.StatusNotModified))
	s.wantFailure(s.run(s.server.URL), "Go", "304")
	s.wantFailure(s.run(), "Go", "no advisories are configured")
}

func TestImportsStandInForThePublicFeedOnlyOffline(t *testing.T) {
	s := newSite(t)
	s.imports(s.file("all.zip", zipOf(record("A", 1, "PyPI"), record("B", 1, "PyPI", "npm"))))
	offline := s.runWith(Options{DefaultFeed: true, Offline: true})
	s.wantFlaws(offline, "PyPI", "A B")
	s.wantFailure(offline, "npm", "--offline forbids")
	s.wantFailure(s.runWith(Options{Sources: []string{s.server.URL}, Offline: true}), "PyPI", "--offline forbids")
	s.wantRequests()

	s.wantFailure(s.runWith(Options{DefaultFeed: true}), "PyPI", PublicFeeds+"/PyPI/all.zip")
	s.serve(publicPath+"/PyPI/all.zip", record("C", 1, "PyPI"))
	s.wantFlaws(s.runWith(Options{DefaultFeed: true}), "PyPI", "A B C")
	s.wantRequests(publicPath+"/PyPI/all.zip", publicPath+"/PyPI/all.zip", publicPath+rootListPath)
}

func TestAVerdictDoesNotDependOnWhatElseWasJudged(t *testing.T) {
	s := newSite(t)
	s.serve(goFeed, with(`"aliases": ["CVE-1"]`, record("GO-1", 1, "Go")))
	s.serve("/PyPI/all.zip", with(`"aliases": ["CVE-1"], "severity": [{"score": "critical"}]`, record("GHSA-1", 9, "PyPI", "Go")))
	l := s.run(s.server.URL)
	both, alone := s.database(l, "PyPI", "Go"), s.database(l, "Go")
	got := fmt.Sprint(imagetest.Must(both.Find(osv.Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})), imagetest.Must(alone.Find(osv.Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})))
	if got != "[{CVE-1 [GHSA-1 GO-1]  critical   []}] [{CVE-1 [GO-1]  unrated   []}]" {
		t.Errorf("got %s", got)
	}
	if !both.Date("Go").Equal(day(1)) || s.database(l, "PyPI").Covers("Go") {
		t.Error("one ecosystem's feed spoke for another")
	}
}

func TestUpdateAsksNowAndOneFailureStopsNoOther(t *testing.T) {
	s := newSite(t)
	s.serve(goFeed, record("A", 1, "Go"))
	s.serve("/npm/all.zip", record("B", 1, "npm"))
	l := s.run(s.server.URL)
	s.database(l, "Go", "npm")
	s.wantRequests(goFeed, rootListPath, "/npm/all.zip", rootListPath)

	s.serve(goFeed, record("A", 1, "Go"), record("C", 2, "Go"))
	statuses, err := l.Update(t.Context(), []string{"Debian:12"})
	s.wantError(err, "/Debian/all.zip")
	s.wantStatus(statuses, "Debian /Debian/all.zip 0 01-01-01 false", "Go /Go/all.zip 2 27-01-02 true", "npm /npm/all.zip 1 27-01-01 false")
	s.wantFlaws(l, "Go", "A C")
	s.wantRequests("/Debian/all.zip", goFeed, rootListPath, "/npm/all.zip", rootListPath)

	_, err = s.runWith(Options{Sources: []string{s.server.URL}, Offline: true}).Update(t.Context(), nil)
	s.wantError(err, "--offline forbids")
	s.wantRequests()
}

func TestOneCallersCancellationFailsNoOther(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.handle(goFeed, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	l := s.run(s.server.URL)
	if _, err := l.For(ctx, []string{"Go"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	s.serve(goFeed, record("A", 1, "Go"))
	s.wantFlaws(l, "Go", "A")
}

func TestCredentialsAndQueriesReachOnlyTheirServer(t *testing.T) {
	s := newSite(t)
	source := strings.Replace(s.server.URL, "//", "//me:secret@", 1) + "?token=secret"
	s.handle(goFeed, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "secret" && r.URL.RawQuery == "token=secret" {
			http.Redirect(w, r, "http://other.example/moved?signature=1", http.StatusFound)
		}
	})
	s.handle("/http/other.example/moved", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization")+r.Referer() == "" {
			serving(zipOf(record("A", 1, "Go")), day(1))(w, r)
		}
	})
	s.wantFlaws(s.run(source), "Go", "A")

	s.handle(goFeed, answering(http.StatusFound, "Location", "http://me:secret@[?signature=secret"))
	statuses, badRedirect := s.run(source).Update(t.Context(), nil)
	s.server.Close()
	_, unreachable := s.run(source).Update(t.Context(), nil)
	_, malformed := s.run("https://me:secret/x@feeds.example").For(t.Context(), nil)
	_, plain := s.run("http://me:secret@feeds.example").For(t.Context(), nil)
	s.wantError(errors.Join(badRedirect, unreachable, malformed, plain), "Location", "refused", "malformed", "unencrypted")
	if all := fmt.Sprint(statuses, badRedirect, unreachable, malformed, plain, &s.output, s.contents()); strings.Contains(all, "secret") {
		t.Errorf("a secret is in %q", all)
	}
}

func TestARedirectFromHTTPSToHTTPIsRefused(t *testing.T) {
	s := newSite(t)
	s.serve(goFeed, record("A", 1, "Go"))
	secure := httptest.NewTLSServer(http.RedirectHandler(s.server.URL+goFeed, http.StatusFound))
	defer secure.Close()
	l := s.run(secure.URL)
	l.options.Web.Connections = secure.Client().Transport
	s.wantFailure(l, "Go", "isn't encrypted")
	s.wantRequests()
}

func TestProxiesComeFromTheEnvironment(t *testing.T) {
	s := newSite(t)
	s.serve(goFeed, record("A", 1, "Go"))
	if output := s.inChild("http://feeds.invalid", "HTTP_PROXY="+s.server.URL, "NO_PROXY=", "no_proxy="); !strings.Contains(output, "updated: <nil>") {
		t.Error(output)
	}
	s.wantRequests(goFeed, rootListPath)
}
