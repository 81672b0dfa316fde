package httpx

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// flakyServer numbers its requests from 1.
type flakyServer struct {
	*Transport
	url      string
	requests atomic.Int32
}

func serveFlaky(t *testing.T, options Options, answer func(w http.ResponseWriter, r *http.Request, request int)) *flakyServer {
	s := &flakyServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, int(s.requests.Add(1)))
	}))
	t.Cleanup(server.Close)
	options.Say = func(string) {}
	options.FirstBackOff = time.Microsecond
	s.Transport = imagetest.Must(NewTransport(server.Listener.Addr().String(), options))
	s.url = server.URL
	return s
}

func discard(content Content) error {
	_, err := io.Copy(io.Discard, content)
	return err
}

func TestOnlyABusyServerIsAskedAgain(t *testing.T) {
	for status, want := range map[int]int32{403: 1, 404: 1, 501: 1, 408: MaxTries, 429: MaxTries, 503: MaxTries} {
		s := serveFlaky(t, Options{}, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(status) })
		err := s.Download(t.Context(), s.url, discard)
		if !errors.Is(err, StatusError(status)) || errors.Is(err, ErrGone) != (status == 404) || s.requests.Load() != want {
			t.Errorf("%d: got %v after %d requests, want %d", status, err, s.requests.Load(), want)
		}
	}
}

func TestAWaitPastTheLimitEndsTheRequest(t *testing.T) {
	s := serveFlaky(t, Options{}, func(w http.ResponseWriter, _ *http.Request, _ int) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	if err := s.Download(t.Context(), s.url, discard); !strings.Contains(fmt.Sprint(err), "past the limit") || s.requests.Load() != 1 {
		t.Errorf("got %v after %d requests", err, s.requests.Load())
	}
}

func TestASilentServerIsGivenUp(t *testing.T) {
	s := serveFlaky(t, Options{Patience: 10 * time.Millisecond}, func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() })
	if err := s.Download(t.Context(), s.url, discard); !strings.Contains(fmt.Sprint(err), errStalled.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestADownloadPastTheLimitIsRefusedWithOrWithoutALength(t *testing.T) {
	for _, chunked := range []bool{false, true} {
		s := serveFlaky(t, Options{MaxDownload: 4}, func(w http.ResponseWriter, _ *http.Request, _ int) {
			if chunked {
				imagetest.Check(http.NewResponseController(w).Flush())
			}
			_, _ = io.WriteString(w, "12345")
		})
		if err := s.Download(t.Context(), s.url, discard); !strings.Contains(fmt.Sprint(err), "larger than the limit") {
			t.Errorf("chunked is %t: got %v", chunked, err)
		}
	}
}

func TestABrokenDownloadResumesOnlyTheSameFile(t *testing.T) {
	for name, c := range map[string]struct {
		second         string
		ignoresIfRange bool
		offset         int64
	}{
		"unchanged":                  {second: "0123456789", offset: 4},
		"replaced":                   {second: "abcdefghij"},
		"replaced, If-Range ignored": {second: "abcdefghij", ignoresIfRange: true},
	} {
		s := serveFlaky(t, Options{}, func(w http.ResponseWriter, r *http.Request, request int) {
			if request == 1 {
				w.Header().Set("ETag", `"0123456789"`)
				w.Header().Set("Content-Length", "10")
				_, _ = io.WriteString(w, "0123")
				return
			}
			if c.ignoresIfRange {
				r.Header.Del("If-Range")
			}
			w.Header().Set("ETag", strconv.Quote(c.second))
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(c.second))
		})
		var file []byte
		var last Content
		kept := func() Partial { return Partial{IfRange: last.IfRange, Size: last.Size, Length: int64(len(file))} }
		err := s.Resume(t.Context(), s.url, Validators{}, kept, func(content Content) error {
			last = content
			rest, err := io.ReadAll(content)
			file = append(file[:content.Offset], rest...)
			return err
		})
		if err != nil || string(file) != c.second || last.Offset != c.offset {
			t.Errorf("%s: got %q from offset %d, and %v", name, file, last.Offset, err)
		}
	}
}

func TestAnErrorQuotesNoQuery(t *testing.T) {
	s := serveFlaky(t, Options{}, func(w http.ResponseWriter, r *http.Request, _ int) {
		http.Redirect(w, r, "/again?token=SECRET", http.StatusFound)
	})
	err := s.Download(t.Context(), s.url+"?token=SECRET", discard)
	if message := fmt.Sprint(err); !strings.Contains(message, "redirects without end") || strings.Contains(message, "SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestPagesThatLoopAreRefused(t *testing.T) {
	var pages Pages
	imagetest.Check(pages.Add([]string{"a", "b"}))
	imagetest.Check(pages.Add([]string{"c"}))
	if err := pages.Add([]string{"a", "b"}); err == nil || len(pages.Names) != 3 {
		t.Errorf("got %q, and %v", pages.Names, err)
	}
}
