package registry

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

var (
	content   = bytes.Repeat([]byte("content "), 4<<20) // more than a connection's buffers hold
	described = v1.Descriptor{Digest: digest.FromBytes(content), Size: int64(len(content))}
)

func whole() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }

func start(t *testing.T, patience time.Duration) (*registrytest.Registry, *Pool, *Repository) {
	server := registrytest.Olareg(t)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	pool := NewPool(Options{Say: func(line string) { t.Log(line) }, Patience: patience, FirstBackOff: time.Millisecond})
	return server, pool, imagetest.Must(pool.Open(t.Context(), server.Host+"/app"))
}

func download(t *testing.T, r *Repository) error {
	body, err := r.Blob(t.Context(), described)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, blob.Verify(body, described.Digest, described.Size))
	return err
}

func TestAStalledConnectionTimesOutAndIsTriedAgain(t *testing.T) {
	server, _, r := start(t, 3*time.Second)
	unread := func(http.ResponseWriter, *http.Request, http.Handler) { <-t.Context().Done() }
	server.Inject(registrytest.On("^PUT", 1, unread))
	imagetest.Check(r.Upload(t.Context(), described, whole))
	for _, stall := range []registrytest.Fault{registrytest.Hang, registrytest.Midway(1000, registrytest.Hang)} {
		server.Inject(registrytest.On("^GET", 1, stall))
		imagetest.Check(download(t, r))
	}
	server.Inject(registrytest.Hang)
	if err := download(t, r); err == nil || !strings.Contains(err.Error(), "the connection stalled") {
		t.Errorf("got %v", err)
	}
}

func TestATrickleIsNotWaitedOnForEver(t *testing.T) {
	server, _, r := start(t, 300*time.Millisecond)
	trickle := func(bytes int) registrytest.Fault {
		return func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
			offset := 0
			if _, err := fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-", &offset); err == nil {
				w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", offset, len(content)-1, len(content)))
				w.Header().Set("Content-Length", fmt.Sprint(len(content)-offset))
				w.WriteHeader(http.StatusPartialContent)
			} else {
				w.Header().Set("Content-Length", fmt.Sprint(len(content)))
			}
			for sent := 0; sent < bytes && request.Context().Err() == nil; sent++ {
				_, _ = w.Write(content[offset+sent:][:1])
				_ = http.NewResponseController(w).Flush()
				time.Sleep(20 * time.Millisecond)
			}
		}
	}
	server.Inject(trickle(len(content) / 2))
	if err := download(t, r); err == nil || !strings.Contains(err.Error(), "the connection stalled") {
		t.Errorf("a byte now and then: %v", err)
	}
	server.Inject(trickle(1))
	if err := download(t, r); err == nil || !strings.Contains(err.Error(), "the download broke off") {
		t.Errorf("a byte for each connection: %v", err)
	}
}

func TestASlowSourceOrReaderIsNoStall(t *testing.T) {
	const patience = 2 * time.Second
	server, _, r := start(t, patience)
	small := v1.Descriptor{Digest: digest.FromString("slow"), Size: 4}
	imagetest.Check(r.Upload(t.Context(), small, func() (io.ReadCloser, error) {
		source, sender := io.Pipe()
		time.AfterFunc(2*patience, func() { _, _ = sender.Write([]byte("slow")); _ = sender.Close() })
		return source, nil
	}))
	body := imagetest.Must(r.Blob(t.Context(), small))
	defer body.Close()
	time.Sleep(2 * patience)
	imagetest.Must(blob.ReadAll(body, small.Digest, 4))
	if requests := server.Take(); len(requests) != 3 {
		t.Errorf("something was tried again: %v", requests)
	}
}

func TestRetriesEnd(t *testing.T) {
	server, _, r := start(t, 0)
	imagetest.Check(r.Upload(t.Context(), described, whole))
	for name, c := range map[string]struct {
		fault registrytest.Fault
		tries int
	}{
		"503": {registrytest.Refuse(http.StatusServiceUnavailable, "UNKNOWN"), httpx.MaxTries},
		"400": {registrytest.Refuse(http.StatusBadRequest, "UNKNOWN"), 1},
		"broke off": {func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Length", fmt.Sprint(described.Size))
		}, httpx.MaxTries},
	} {
		server.Take()
		server.Inject(c.fault)
		if err, tries := download(t, r), len(server.Take()); err == nil || !strings.Contains(err.Error(), name) || tries != c.tries {
			t.Errorf("%s: %d tries, %v", name, tries, err)
		}
	}
}

func TestAWaitHoldsForEveryRepositoryOfTheHostAndNoOther(t *testing.T) {
	server, pool, r := start(t, 0)
	server.Inject(registrytest.On("", 1, registrytest.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "3600")))
	for _, repository := range []*Repository{r, imagetest.Must(pool.Open(t.Context(), server.Host+"/other"))} {
		if _, err := repository.HasBlob(t.Context(), described); err == nil || !strings.Contains(err.Error(), "past the limit of 5 minutes") {
			t.Errorf("got %v", err)
		}
	}
	if requests := server.Take(); len(requests) != 1 {
		t.Errorf("it went on asking: %v", requests)
	}
	imagetest.Must(imagetest.Must(pool.Open(t.Context(), registrytest.Olareg(t).Host+"/app")).HasBlob(t.Context(), described))
}

func TestNoRequestComesBeforeRetryAfter(t *testing.T) {
	server, _, r := start(t, 0)
	var mu sync.Mutex
	var times []time.Time
	server.Inject(registrytest.Both(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		times = append(times, time.Now())
		mu.Unlock()
		next.ServeHTTP(w, r)
	}, registrytest.On("", 1, registrytest.Refuse(http.StatusServiceUnavailable, "UNKNOWN", "Retry-After", "1"))))
	imagetest.Must(r.HasBlob(t.Context(), described))
	mu.Lock()
	defer mu.Unlock()
	if len(times) != 2 || times[1].Before(times[0].Add(time.Second)) {
		t.Errorf("it asked at %v", times)
	}
}

func TestAListOfTagsIsReadToItsEndOrRefused(t *testing.T) {
	server, _, r := start(t, 0)
	pages := func(last, size int, name func(page, i int) string) registrytest.Fault {
		page := 0
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			if page++; page < last {
				w.Header().Set("Link", `</v2/app/tags/list?last=x>; rel="next"`)
			}
			tags := make([]string, size)
			for i := range tags {
				tags[i] = name(page, i)
			}
			imagetest.Must(fmt.Fprintf(w, `{"tags": ["%s"]}`, strings.Join(tags, `","`)))
		}
	}
	fresh := func(page, i int) string { return fmt.Sprint(page, "-", i) }
	server.Inject(pages(4, 50_000, fresh))
	if tags := imagetest.Must(r.Tags(t.Context())); len(tags) != httpx.MaxNames {
		t.Errorf("got %d tags", len(tags))
	}
	for want, fault := range map[string]registrytest.Fault{
		"limit of 200,000": pages(5, 50_000, fresh),
		"in a loop":        pages(1000, 2, func(_, i int) string { return fmt.Sprint(i) }),
		"400":              registrytest.Both(registrytest.On("last=", 1, registrytest.Refuse(http.StatusBadRequest, "UNKNOWN")), pages(2, 1, fresh)),
	} {
		server.Inject(fault)
		if _, err := r.Tags(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzHeadersAndMessages(f *testing.F) {
	f.Add("120", "storage.example.com/a/b")
	f.Add("Wed, 01 Jan 2020 00:00:30 GMT", "[::1]:5000/%20")
	f.Fuzz(func(t *testing.T, wait, place string) {
		if got := httpx.RetryAfter(http.Header{"Retry-After": {wait}}, time.Now()); got < 0 {
			t.Errorf("%q is %s", wait, got)
		}
		if strings.ContainsAny(place, "\" \t\r\n\f") || strings.Contains(place, "private") {
			return
		}
		if got := httpx.Redact(`GET "https://user:private@` + place + `?signature=private": EOF`); strings.Contains(got, "private") {
			t.Errorf("got %s", got)
		}
	})
}
