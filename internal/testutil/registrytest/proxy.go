package registrytest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
)

// Fault stands between Outfit and a registry, and may pass a request on to next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy records what passes through it.
type Proxy struct {
	// Host is its address on loopback, where it speaks plain HTTP.
	Host  string
	next  http.Handler
	fault atomic.Pointer[Fault]

	mu       sync.Mutex
	requests Requests
}

// Request is one that the proxy has seen.
type Request struct {
	// Line is the method and the URL's path and query, and any Range after them.
	Line string
	// Sent counts the bytes of the answer's body.
	Sent *atomic.Int64
}

// Requests are in the order in which they came.
type Requests []Request

// NewProxy starts a proxy in front of next.
func NewProxy(owner Owner, next http.Handler) *Proxy {
	p := &Proxy{next: next}
	server := httptest.NewUnstartedServer(p)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // faults are meant to break things
	server.Start()
	owner.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.Host = server.Listener.Addr().String()
	return p
}

// Inject replaces the fault. nil removes it.
func (p *Proxy) Inject(fault Fault) { p.fault.Store(&fault) }

func line(r *http.Request) string {
	if wanted := r.Header.Get("Range"); wanted != "" {
		return r.Method + " " + r.URL.RequestURI() + " " + wanted
	}
	return r.Method + " " + r.URL.RequestURI()
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	counted := countingWriter{w, new(atomic.Int64)}
	p.mu.Lock()
	p.requests = append(p.requests, Request{line(r), counted.sent})
	p.mu.Unlock()
	if fault := p.fault.Load(); fault != nil && *fault != nil {
		(*fault)(counted, r, p.next)
	} else {
		p.next.ServeHTTP(counted, r)
	}
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p))) // first, so that it is counted before the client can have it
	return w.ResponseWriter.Write(p)
}

func (w countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Take returns the requests since it was last called.
func (p *Proxy) Take() Requests {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.requests
	p.requests = nil
	return taken
}

// Matching returns the requests whose line matches a regular expression.
func (rs Requests) Matching(pattern string) Requests {
	matcher := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !matcher.MatchString(r.Line) })
}

// Sent adds up the bodies of the answers.
func (rs Requests) Sent() (total int64) {
	for _, r := range rs {
		total += r.Sent.Load()
	}
	return total
}

func (r Request) String() string { return r.Line + "\n" }
