package traffictest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	pause = 30 * time.Millisecond
	// mostLosses is how many of a stream's latest losses are described.
	mostLosses = 5
)

// Tally is what has become of one stream's requests. A stream has one request under way at a time, and repeats none.
type Tally struct {
	Answered int `json:"answered"`
	Lost     int `json:"lost"`
	// Losses describes the latest.
	Losses []string `json:"losses"`
	// Version is that of the latest answer.
	Version string `json:"version"`
	// Servers and Clients count the answers by the server's name, and by the address that it saw.
	Servers map[string]int `json:"servers"`
	Clients map[string]int `json:"clients"`
	// Connections counts those that were opened.
	Connections int `json:"connections"`
}

// Load sends requests to some targets.
type Load struct {
	mu      sync.Mutex
	tallies map[string]*Tally
}

// Start gives each target, which is PROTOCOL://HOST:PORT, two streams until ctx ends. "TARGET new" opens a connection for
// each request, and "TARGET kept" uses one until the server ends it. A request is lost if it takes longer than timeout.
func Start(ctx context.Context, timeout time.Duration, targets ...string) *Load {
	load := &Load{tallies: map[string]*Tally{}}
	load.mu.Lock()
	defer load.mu.Unlock()
	for _, target := range targets {
		protocol, address, _ := strings.Cut(target, "://")
		for _, mode := range []string{"new", "kept"} {
			tally := &Tally{Servers: map[string]int{}, Clients: map[string]int{}}
			load.tallies[target+" "+mode] = tally
			s := &stream{load: load, tally: tally, protocol: Protocol(protocol), address: address, keeps: mode == "kept", timeout: timeout}
			go s.run(ctx)
		}
	}
	return load
}

// MarshalJSON writes each stream's Tally so far, by the stream's name.
func (l *Load) MarshalJSON() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.Marshal(l.tallies)
}

type stream struct {
	load     *Load
	tally    *Tally
	protocol Protocol
	address  string
	keeps    bool
	timeout  time.Duration

	conn   net.Conn
	reader *bufio.Reader
}

type answer struct {
	version, server, client string
	ends                    bool
}

func (s *stream) run(ctx context.Context) {
	defer s.hangUp()
	for ctx.Err() == nil {
		began := time.Now()
		dials := s.conn == nil
		got, err := s.ask(ctx)
		s.record(began, dials, got, err)
		if err != nil || got.ends || !s.keeps {
			s.hangUp()
		}
		time.Sleep(pause)
	}
}

func (s *stream) hangUp() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

func (s *stream) record(began time.Time, dialed bool, got answer, err error) {
	s.load.mu.Lock()
	defer s.load.mu.Unlock()
	t := s.tally
	if dialed {
		t.Connections++
	}
	if err != nil {
		t.Lost++
		t.Losses = append(t.Losses, fmt.Sprintf("%s, after %s: %v", began.UTC().Format("15:04:05.000"), t.Version, err))
		t.Losses = t.Losses[max(0, len(t.Losses)-mostLosses):]
		return
	}
	t.Answered++
	t.Version = got.version
	t.Servers[got.server]++
	t.Clients[got.client]++
}

// ask doesn't use net/http's client, which repeats a request when a kept connection fails.
func (s *stream) ask(ctx context.Context) (answer, error) {
	deadline := time.Now().Add(s.timeout)
	if s.conn == nil {
		conn, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", s.address)
		if err != nil {
			return answer{}, err
		}
		s.conn = conn
		s.reader = bufio.NewReader(conn)
	}
	if err := s.conn.SetDeadline(deadline); err != nil {
		return answer{}, err
	}
	exchange := s.exchangeLine
	if s.protocol == HTTP {
		exchange = s.exchangeHTTP
	}
	line, closes, err := exchange()
	if err != nil {
		return answer{}, err
	}
	words := strings.Fields(line)
	if len(words) != 4 {
		return answer{}, fmt.Errorf("the answer is %q", line)
	}
	return answer{version: words[0], server: words[1], client: words[2], ends: closes}, nil
}

func (s *stream) exchangeLine() (line string, closes bool, err error) {
	if _, err := io.WriteString(s.conn, "hello\n"); err != nil {
		return "", false, err
	}
	line, err = s.reader.ReadString('\n')
	return line, strings.HasSuffix(line, last+"\n"), err
}

func (s *stream) exchangeHTTP() (line string, closes bool, err error) {
	if _, err := fmt.Fprintf(s.conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", s.address); err != nil {
		return "", false, err
	}
	response, err := http.ReadResponse(s.reader, nil)
	if err != nil {
		return "", false, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", false, fmt.Errorf("the status is %s", response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), response.Close, err
}
