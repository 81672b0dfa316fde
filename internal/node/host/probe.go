package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"
)

// hangUpTime is how long a connection must stay open to count.
const hangUpTime = 500 * time.Millisecond

// ProbeHTTP fails unless a URL answers with a status below 400. If at is valid, the request goes there.
func ProbeHTTP(ctx context.Context, url string, at netip.AddrPort) error {
	return probeHTTP(ctx, url, func(ctx context.Context, network, address string) (net.Conn, error) {
		if at.IsValid() {
			address = at.String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})
}

// ProbeInside probes a port on the loopback of another process's network: with a URL by HTTP, and otherwise by a connection.
func ProbeInside(ctx context.Context, pid int, port uint16, url string) error {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialInside(ctx, pid, fmt.Sprint("127.0.0.1:", port))
	}
	if url != "" {
		return probeHTTP(ctx, url, dial)
	}
	conn, err := dial(ctx, "", "")
	if err != nil {
		return err
	}
	return conn.Close()
}

func probeHTTP(ctx context.Context, url string, dial func(ctx context.Context, network, address string) (net.Conn, error)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A bare transport uses no proxy and follows no redirect.
	transport := &http.Transport{DisableKeepAlives: true, DialContext: dial}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	return nil
}

// ProbeTCP fails unless an address accepts a connection, and keeps it open or answers.
func ProbeTCP(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Docker accepts on a published port whether or not the container listens, and then hangs up.
	if err := conn.SetReadDeadline(time.Now().Add(hangUpTime)); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s accepted the connection and closed it at once", address)
	}
	return nil
}

// Dial fails unless an address accepts a connection, whatever it then does with it.
func Dial(ctx context.Context, address netip.AddrPort) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return err
	}
	return conn.Close()
}

// CanListen reports whether a TCP port is free on all of the machine's addresses.
func CanListen(ctx context.Context, port uint16) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", port))
	return err == nil && listener.Close() == nil
}
