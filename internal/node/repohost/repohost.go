// Package repohost lets one node keep the others' repositories. It serves restic's REST protocol over TLS, in which
// each end knows the other's key. No certificate is checked, so none can expire while nobody applies.
package repohost

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/restic/rest-server/repo"
)

const handshakeTimeout = 20 * time.Second

func selfSigned(key *ecdsa.PrivateKey) ([]tls.Certificate, error) {
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, err
}

// peerKey returns the other end's public key, in PKIX form and base64.
func peerKey(state tls.ConnectionState) string {
	return base64.StdEncoding.EncodeToString(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
}

// Server has a repository for each node, in a folder of its name. A node may write its own, and read any: each has its own password.
type Server struct {
	Folder string
	Key    *ecdsa.PrivateKey
	// Clients returns a line for each node: its name and its key. It is called for each request, so a change needs no restart.
	Clients func() (string, error)
	// HasRoom is asked before anything is stored.
	HasRoom func() bool

	fsyncWarning sync.Once
}

func (s *Server) nameOf(state tls.ConnectionState) (string, error) {
	clients, err := s.Clients()
	for line := range strings.Lines(clients) {
		if name, key, _ := strings.Cut(strings.TrimSpace(line), " "); key == peerKey(state) {
			return name, nil
		}
	}
	return "", errors.Join(errors.New("the key is no node's"), err)
}

// Serve ends with ctx.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	certificates, err := selfSigned(s.Key)
	if err != nil {
		return err
	}
	config := &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: certificates,
		ClientAuth:   tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := s.nameOf(state)
			return err
		},
	}
	// Strangers' handshakes would fill the log.
	server := &http.Server{Handler: s, ReadHeaderTimeout: handshakeTimeout, ErrorLog: log.New(io.Discard, "", 0)}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // a file is stored whole or not at all
	if err := server.Serve(tls.NewListener(listener, config)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	client, err := s.nameOf(*request.TLS)
	owner, rest, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
	reads := request.Method == http.MethodGet || request.Method == http.MethodHead
	switch {
	case err != nil, !filepath.IsLocal(owner), !reads && owner != client:
		http.Error(w, "a node writes only its own repository", http.StatusForbidden)
		return
	// Only data is refused, since freeing room takes a lock and an index.
	case request.Method == http.MethodPost && strings.HasPrefix(rest, "data/") && !s.HasRoom():
		http.Error(w, "the node's disk is nearly full", http.StatusInsufficientStorage)
		return
	}
	handler, err := repo.New(filepath.Join(s.Folder, owner), repo.Options{FsyncWarning: &s.fsyncWarning})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	http.StripPrefix("/"+owner, handler).ServeHTTP(w, request)
}

// Client reaches a Server.
type Client struct {
	Address   string
	ServerKey string
	Key       *ecdsa.PrivateKey
}

func (c Client) dial(ctx context.Context) (net.Conn, error) {
	certificates, err := selfSigned(c.Key)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       certificates,
		InsecureSkipVerify: true, //nolint:gosec // the key is checked instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if peerKey(state) != c.ServerKey {
				return errors.New("it has another key than this node was told of; apply both nodes")
			}
			return nil
		},
	}}
	return dialer.DialContext(ctx, "tcp", c.Address)
}

// Check fails unless the server takes this node's requests. restic would try for a quarter of an hour.
func (c Client) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://server/", nil)
	if err != nil {
		return err
	}
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) }}
	response, err := transport.RoundTrip(request)
	if err != nil && strings.Contains(err.Error(), "bad certificate") { // TLS has no type for the other end's alerts
		return fmt.Errorf("it doesn't know this node's key; apply both nodes: %w", err)
	} else if err != nil {
		return err
	}
	return response.Body.Close()
}

// Forward carries each connection of a listener to the server, until the listener is closed.
func (c Client) Forward(ctx context.Context, listener net.Listener) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			far, err := c.dial(ctx)
			if err != nil {
				return // restic tries again, and reports it
			}
			go func() {
				defer far.Close()
				_, _ = io.Copy(far, near) // each end notices a broken connection
			}()
			_, _ = io.Copy(near, far)
		}()
	}
}
