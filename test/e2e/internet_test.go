//go:build e2e

package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const hubHost, feedHost = "registry-1.docker.io", "osv-vulnerabilities.storage.googleapis.com"

// internet stands in, on loopback, for the two hosts that Outfit's defaults name.
type internet struct {
	hub  *registrytest.Registry
	feed atomic.Pointer[[]byte]
	// env sends a program there, and has it trust the certificate.
	env []string
}

func newInternet(t *testing.T) *internet {
	i := &internet{hub: registrytest.Olareg(t)}
	hosts := http.NewServeMux()
	hosts.Handle(hubHost+"/", i.hub)
	hosts.HandleFunc(feedHost+"/Debian/all.zip", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(*i.feed.Load()) })

	_, key, err := ed25519.GenerateKey(nil)
	imagetest.Check(err)
	own := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{hubHost, feedHost}, NotAfter: time.Now().Add(time.Hour)}
	certificate, file := imagetest.Must(x509.CreateCertificate(rand.Reader, own, own, key.Public(), key)), filepath.Join(t.TempDir(), "ca.pem")
	imagetest.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	server := httptest.NewUnstartedServer(hosts)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)

	// Whichever host is asked for, the tunnel leads to that server.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far := imagetest.Must(new(net.Dialer).DialContext(r.Context(), "tcp", server.Listener.Addr().String()))
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		imagetest.Check(err)
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(proxy.Close)
	i.env = []string{"HTTPS_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1", "SSL_CERT_FILE=" + file}
	return i
}

// publish makes a record the whole of Debian's feed.
func (i *internet) publish(record []byte) {
	var feed bytes.Buffer
	archive := zip.NewWriter(&feed)
	imagetest.Must(imagetest.Must(archive.Create("record.json")).Write(record))
	imagetest.Check(archive.Close())
	i.feed.Store(new(feed.Bytes()))
}
