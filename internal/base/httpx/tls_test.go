package httpx

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// serveTLS returns a server's host, and the file of its authority.
func serveTLS(t *testing.T, handler http.Handler) (host, file string) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // refused handshakes are expected
	server.StartTLS()
	t.Cleanup(server.Close)
	file = filepath.Join(t.TempDir(), "ca.pem")
	imagetest.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return server.Listener.Addr().String(), file
}

func TestAnAuthorityHoldsForItsHostAndWhereThatLeads(t *testing.T) {
	storage, file := serveTLS(t, http.NotFoundHandler())
	front := httptest.NewServer(http.RedirectHandler("https://"+storage, http.StatusFound))
	defer front.Close()
	home := front.Listener.Addr().String()
	for name, c := range map[string]struct {
		authorities Authorities
		refusal     string
	}{
		"its own":        {Authorities{storage: file}, ""},
		"the first's":    {Authorities{home: file}, ""},
		"another's":      {Authorities{"other.invalid": file}, "x509"},
		"an absent file": {Authorities{home: file, storage: file + ".absent"}, "ca.pem.absent"},
	} {
		transport := imagetest.Must(NewTransport(home, Options{Authorities: c.authorities}))
		response, err := (&http.Client{Transport: transport}).Do(imagetest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, front.URL, nil)))
		if err == nil {
			imagetest.Check(response.Body.Close())
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyAnUntrustedCertificateGetsTheHint(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"?token=secret", nil)
	if err != nil {
		t.Fatal(err)
	}
	_, err = new(http.Client).Do(request) //nolint:bodyclose // there is no response
	if got := ExplainDistrust(withoutSecrets(err), "host").Error(); !strings.Contains(got, "ca_file") || strings.Contains(got, "secret") {
		t.Errorf("got %s", got)
	}
	if other := errors.New("no file named x509: here"); !errors.Is(ExplainDistrust(other, "host"), other) {
		t.Error("another error got the hint")
	}
}
