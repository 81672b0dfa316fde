package advisory

import (
	"archive/zip"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// edition is a zip whose size doesn't depend on its record's one-letter id.
func edition(id string, padding int) []byte {
	return zipNamed("%d.json", zip.Store, with(`"details": "`+strings.Repeat(id, padding)+`"`, record(id, 1, "Go")))
}

// cutter hangs up after some bytes.
type cutter struct {
	http.ResponseWriter
	left int
}

func (c *cutter) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	c.left -= n
	if n < len(p) {
		err = errors.New("cut")
	}
	return n, err
}

func cutAfter(size int, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handler(&cutter{w, size}, r) }
}

// inTurn has each handler answer once, and the last from then on.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var asked atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) { handlers[min(int(asked.Add(1)), len(handlers))-1](w, r) }
}

func without(header string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del(header)
		handler(w, r)
	}
}

func (s *site) wantLeftovers(want int) {
	s.Helper()
	partial := imagetest.Must(filepath.Glob(filepath.Join(s.folder, "*"+partialSuffix)))
	resume := imagetest.Must(filepath.Glob(filepath.Join(s.folder, "*"+resumeSuffix)))
	if len(partial) != want || len(resume) != want {
		s.Errorf("%v and %v are left, want %d of each", partial, resume, want)
	}
}

func TestABrokenDownloadIsResumedAcrossTriesAndRuns(t *testing.T) {
	content := edition("A", 10_000)
	longAgo := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, lastModified := range []time.Time{{}, longAgo} {
		s := newSite(t)
		s.handle(goFeed, cutAfter(1000, serving(content, lastModified)))
		s.wantFailure(s.run(s.server.URL), "Go", "broke off 6 times")
		s.wantLeftovers(1)
		s.wantFlaws(s.run(s.server.URL), "Go", "A")
		s.wantSent(goFeed, len(content))
		s.wantLeftovers(0)
	}
}

func TestADownloadThatKeepsAdvancingIsNotGivenUp(t *testing.T) {
	s := newSite(t)
	content := edition("A", (httpx.MaxTries+2)<<20)
	s.handle(goFeed, cutAfter(1<<20, serving(content, time.Time{})))
	s.wantFlaws(s.run(s.server.URL), "Go", "A")
	s.wantSent(goFeed, len(content))
}

func TestTwoEditionsAreNeverSpliced(t *testing.T) {
	first := serving(edition("A", 5000), time.Time{})
	second := serving(edition("B", 5000), time.Time{})
	dated := func(id string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", day(1).Format(http.TimeFormat))
			serving(edition(id, 5000), day(1))(w, r)
		}
	}
	weak := func(id string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `W/"1"`)
			without("If-Range", serving(edition(id, 5000), day(1)))(w, r)
		}
	}
	wrongPart := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			r.Header.Set("Range", "bytes=10-")
		}
		second(w, r)
	}
	for name, handlers := range map[string][2]http.HandlerFunc{
		"the file changed":               {first, second},
		"the server ignores If-Range":    {first, without("If-Range", second)},
		"the server ignores Range":       {second, without("Range", second)},
		"the file shrank":                {first, without("If-Range", serving(edition("B", 1), time.Time{}))},
		"the server sends another part":  {second, wrongPart},
		"the file changed in its second": {dated("A"), dated("B")},
		"the validator is weak":          {weak("A"), weak("B")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.handle(goFeed, inTurn(cutAfter(2000, handlers[0]), handlers[1]))
			s.wantFlaws(s.run(s.server.URL), "Go", "B")
			s.wantPrinted("resuming", 0)
		})
	}
}

func TestAPartialDownloadIsDroppedOnceItIsOfNoUse(t *testing.T) {
	broken := func(t *testing.T) *site {
		s := newSite(t)
		s.serve(goFeed, record("A", 1, "Go"))
		s.database(s.run(s.server.URL), "Go")
		s.now = day(21)
		s.handle(goFeed, cutAfter(100, serving(edition("B", 5000), time.Time{})))
		s.wantFlaws(s.run(s.server.URL), "Go", "A")
		s.wantLeftovers(1)
		return s
	}
	t.Run("its bytes were damaged", func(t *testing.T) {
		s := broken(t)
		imagetest.WriteFile(imagetest.Must(filepath.Glob(filepath.Join(s.folder, "*"+partialSuffix)))[0], make([]byte, 600))
		s.handle(goFeed, serving(edition("B", 5000), time.Time{}))
		s.wantFlaws(s.run(s.server.URL), "Go", "A")
		s.wantLeftovers(0)
		s.wantFlaws(s.run(s.server.URL), "Go", "B")
	})
	t.Run("the old edition is back", func(t *testing.T) {
		s := broken(t)
		s.serve(goFeed, record("A", 1, "Go"))
		s.wantFlaws(s.run(s.server.URL), "Go", "A")
		s.wantLeftovers(0)
	})
	t.Run("the source was removed", func(t *testing.T) {
		s := broken(t)
		imagetest.Must(s.run(t.TempDir()).Update(t.Context(), nil))
		s.wantLeftovers(0)
	})
}
