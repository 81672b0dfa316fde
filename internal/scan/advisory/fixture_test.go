package advisory

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func day(n int) time.Time { return time.Date(2027, 1, n, 0, 0, 0, 0, time.UTC) }

// record is for every version of the package p, in each of the ecosystems.
func record(id string, modified int, ecosystems ...string) []byte {
	var entries []string
	for _, ecosystem := range ecosystems {
		entries = append(entries, fmt.Sprintf(`{"package": {"ecosystem": %q, "name": "p"},
			"ranges": [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}]}]}`, ecosystem))
	}
	return fmt.Appendf(nil, `{"id": %q, "modified": %q, "affected": [%s]}`, id, day(modified).Format(time.RFC3339), strings.Join(entries, ","))
}

func with(fields string, record []byte) []byte {
	return slices.Concat([]byte("{"+fields+","), record[1:])
}

func withdrawn(id string, modified int) []byte {
	return with(`"withdrawn": "2027-01-01T00:00:00Z"`, record(id, modified))
}

func zipNamed(pattern string, method uint16, records ...[]byte) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i, content := range records {
		imagetest.Must(imagetest.Must(archive.CreateHeader(&zip.FileHeader{Name: fmt.Sprintf(pattern, i), Method: method})).Write(content))
	}
	imagetest.Check(archive.Close())
	return out.Bytes()
}

func zipOf(records ...[]byte) []byte { return zipNamed("x/%d.json", zip.Deflate, records...) }

// site is a machine with a folder of indexes and a clock, and a server that it can reach.
type site struct {
	*testing.T
	folder string
	now    time.Time
	output bytes.Buffer
	server *httptest.Server

	mu       sync.Mutex
	handlers map[string]http.HandlerFunc
	requests []string
	// sent counts the bytes of content that each path has answered with.
	sent map[string]int
}

func newSite(t *testing.T) *site {
	s := &site{T: t, folder: filepath.Join(t.TempDir(), "advisories"), now: day(20), handlers: map[string]http.HandlerFunc{}}
	s.sent = map[string]int{}
	s.server = httptest.NewServer(s)
	t.Cleanup(s.server.Close)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.URL.EscapedPath())
	handler := s.handlers[r.URL.Path]
	s.mu.Unlock()
	if handler == nil {
		handler = http.NotFound
	}
	handler(counter{w, s, r.URL.Path}, r)
}

type counter struct {
	http.ResponseWriter
	site *site
	path string
}

func (c counter) Write(p []byte) (int, error) {
	c.site.mu.Lock()
	c.site.sent[c.path] += len(p)
	c.site.mu.Unlock()
	return c.ResponseWriter.Write(p)
}

func (c counter) Flush() { c.ResponseWriter.(http.Flusher).Flush() }

// RoundTrip takes every request to the site's server, so that no test reaches another host.
func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != s.server.Listener.Addr().String() {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Scheme+"/"+r.URL.Host+r.URL.Path, ""
		r.URL.Scheme, r.URL.Host = "http", s.server.Listener.Addr().String()
	}
	return s.server.Client().Transport.RoundTrip(r)
}

const publicPath = "/https/osv-vulnerabilities.storage.googleapis.com"

func (s *site) handle(path string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[path] = handler
}

// serving answers with an ETag, or else with Last-Modified if there is one.
func serving(content []byte, lastModified time.Time) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if lastModified.IsZero() {
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		}
		http.ServeContent(w, r, "", lastModified, bytes.NewReader(content))
	}
}

func (s *site) serve(path string, records ...[]byte) {
	s.handle(path, serving(zipOf(records...), time.Time{}))
}

// run opens a library as a new process would.
func (s *site) run(sources ...string) *Library { return s.runWith(Options{Sources: sources}) }

func (s *site) runWith(options Options) *Library {
	options.Folder, options.Now, options.Web = s.folder, func() time.Time { return s.now }, httpx.Options{Connections: s, FirstBackOff: time.Millisecond}
	if options.Progress == nil {
		options.Progress = progress.NewLines(&s.output)
	}
	l := Open(options)
	s.Cleanup(func() { imagetest.Check(l.Close()) })
	return l
}

func (s *site) file(name string, content []byte) string {
	path := filepath.Join(s.TempDir(), name)
	imagetest.WriteFile(path, content)
	return path
}

func (s *site) database(l *Library, ecosystems ...string) *osv.Database {
	s.Helper()
	db, err := l.For(s.Context(), ecosystems)
	if err != nil {
		s.Fatal(err)
	}
	return db
}

func (s *site) imports(paths ...string) []Status {
	s.Helper()
	statuses, err := s.run().Import(s.Context(), paths)
	if err != nil {
		s.Fatal(err)
	}
	return statuses
}

func (s *site) wantFlaws(l *Library, ecosystem, want string) {
	s.Helper()
	flaws, err := s.database(l, ecosystem).Find(osv.Query{Ecosystem: ecosystem, Name: "p", Version: "1.0.0"})
	var ids []string
	for _, flaw := range flaws {
		ids = append(ids, flaw.ID)
	}
	if got := strings.Join(ids, " "); got != want || err != nil {
		s.Errorf("found %q, %v; want %q", got, err, want)
	}
}

func (s *site) wantDate(l *Library, ecosystem string, want time.Time) {
	s.Helper()
	if got := s.database(l, ecosystem).Date(ecosystem); !got.Equal(want) {
		s.Errorf("%s is dated %s, want %s", ecosystem, got, want)
	}
}

func (s *site) wantFailure(l *Library, ecosystem string, parts ...string) {
	s.Helper()
	_, err := l.For(s.Context(), []string{ecosystem})
	s.wantError(err, parts...)
}

func (s *site) wantError(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			s.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

// takeRequests returns those since it was last called.
func (s *site) takeRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *site) wantRequests(want ...string) {
	s.Helper()
	if got := s.takeRequests(); !slices.Equal(got, want) {
		s.Errorf("requested %v, want %v", got, want)
	}
}

// wantSent checks that a path has sent at most so many bytes since it was last called.
func (s *site) wantSent(path string, most int) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent[path] > most {
		s.Errorf("%s sent %d bytes, want at most %d", path, s.sent[path], most)
	}
	s.sent[path] = 0
}

// bundle takes what one library has for an ecosystem to another, less what an earlier bundle had.
func (s *site) bundle(from, to *Library, earlier []Exported, ecosystem string) []Exported {
	blobs := blob.Folder(s.TempDir())
	carried := imagetest.Must(from.Export(s.Context(), []string{ecosystem}, earlier, blobs))
	imagetest.Check(to.Adopt(s.Context(), carried, blobs))
	return carried
}

func (s *site) wantPrinted(part string, times int) {
	s.Helper()
	if got := strings.Count(s.output.String(), part); got != times {
		s.Errorf("%q was printed %d times, want %d, in:\n%s", part, got, times, &s.output)
	}
}

func (s *site) indexFiles() []string {
	return imagetest.Must(filepath.Glob(filepath.Join(s.folder, "*"+indexSuffix)))
}

// contents returns every file in the folder.
func (s *site) contents() map[string]string {
	all := map[string]string{}
	for _, entry := range imagetest.Must(os.ReadDir(s.folder)) {
		all[entry.Name()] = string(imagetest.Must(os.ReadFile(filepath.Join(s.folder, entry.Name()))))
	}
	return all
}

func (s *site) wantStatus(statuses []Status, want ...string) {
	s.Helper()
	var got []string
	for _, status := range statuses {
		got = append(got, fmt.Sprintf("%s %s %d %s %t", status.Ecosystem, strings.TrimPrefix(status.Source, s.server.URL),
			status.Records, status.Date.Format("06-01-02"), status.Changed))
	}
	if !slices.Equal(got, want) {
		s.Errorf("the status is %q, want %q", got, want)
	}
}
