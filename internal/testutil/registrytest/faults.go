package registrytest

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"
)

// Always is a number of times that is never reached.
const Always = 1 << 30

// On applies a fault to the first few requests whose line matches, and passes the rest on.
func On(pattern string, times int64, fault Fault) Fault {
	matcher := regexp.MustCompile(pattern)
	count := new(atomic.Int64)
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matcher.MatchString(line(r)) && count.Add(1) <= times {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// Both puts one fault in front of another.
func Both(outer, inner Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		outer(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { inner(w, r, next) }))
	}
}

// Refuse answers with a status, one of the registry's error codes, and pairs of header and value.
func Refuse(status int, code string, header ...string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `{"errors": [{"code": %q, "message": "injected"}]}`, code)
	}
}

// Delay adds latency to each request.
func Delay(latency time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(latency)
		next.ServeHTTP(w, r)
	}
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // or the server wouldn't notice the client go
	<-r.Context().Done()
}

// Drop ends the connection.
func Drop(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// Midway sends the start of an answer's body, and then does something else, such as Drop or Hang.
func Midway(bytes int, then Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(rewriter{w, func(p []byte) []byte {
			if len(p) < bytes {
				bytes -= len(p)
				return p
			}
			_, _ = w.Write(p[:bytes])
			_ = http.NewResponseController(w).Flush()
			then(w, r, next)
			panic(http.ErrAbortHandler)
		}}, r)
	}
}

// Corrupt changes a bit in each part of an answer's body.
func Corrupt(w http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(rewriter{w, func(p []byte) []byte { return append(p[:len(p)-1:len(p)-1], p[len(p)-1]^1) }}, r)
}

type rewriter struct {
	http.ResponseWriter
	rewrite func([]byte) []byte
}

func (w rewriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return w.ResponseWriter.Write(w.rewrite(p))
}
