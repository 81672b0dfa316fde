// Package traffictest has a server that stops gracefully, and clients that count every request which it doesn't answer.
// Both speak HTTP, and a plain TCP protocol of one line each way.
package traffictest

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Protocol is a target's scheme.
type Protocol string

// The protocols.
const (
	HTTP Protocol = "http"
	TCP  Protocol = "tcp"
)

const (
	// work is how long a request takes, so that some are under way at any instant.
	work = 15 * time.Millisecond
	// linger is how long a stopping server waits for a kept connection's next request, whose answer ends the connection.
	linger = 5 * time.Second

	more = "more"
	last = "last"
)

// Server answers each request with its version, its name, the client's address, and whether the connection stays open.
type Server struct {
	Version string
	Name    string
}

// Serve accepts connections until ctx ends. It then closes the listener at once, and returns when the connections have ended.
func (s Server) Serve(ctx context.Context, listener net.Listener, protocol Protocol) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var open sync.WaitGroup
	defer open.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		open.Go(func() { s.converse(ctx, conn, protocol) })
	}
}

func (s Server) converse(ctx context.Context, conn net.Conn, protocol Protocol) {
	defer conn.Close()
	var proxied atomic.Bool
	defer context.AfterFunc(ctx, func() {
		// A proxy's idle connections are closed at once, as most servers do. It may never use them again.
		if proxied.Load() {
			_ = conn.SetReadDeadline(time.Now())
		} else {
			_ = conn.SetReadDeadline(time.Now().Add(linger))
		}
	})()
	peer, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	reader := bufio.NewReader(conn)
	for next := more; next == more; {
		forwardedFor, err := readRequest(reader, protocol)
		if err != nil {
			return
		}
		proxied.Store(forwardedFor != "")
		time.Sleep(work)
		if ctx.Err() != nil {
			next = last
		}
		line := fmt.Sprintln(s.Version, s.Name, cmp.Or(forwardedFor, peer), next)
		if _, err := io.WriteString(conn, framed(line, protocol, next)); err != nil {
			return
		}
	}
}

func readRequest(reader *bufio.Reader, protocol Protocol) (forwardedFor string, _ error) {
	if protocol == TCP {
		_, err := reader.ReadString('\n')
		return "", err
	}
	request, err := http.ReadRequest(reader)
	if err != nil {
		return "", err
	}
	return request.Header.Get("X-Forwarded-For"), request.Body.Close()
}

func framed(line string, protocol Protocol, next string) string {
	if protocol == TCP {
		return line
	}
	connection := "keep-alive"
	if next == last {
		connection = "close"
	}
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nConnection: %s\r\nContent-Length: %d\r\n\r\n%s", connection, len(line), line)
}
