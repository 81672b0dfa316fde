//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// pebble is an ACME server on the lab's bridge. It finds every name at one host, and validates there for real.
type pebble struct {
	directory string
	// serverCA vouches for the server itself, in PEM, and root for the certificates that it issues.
	serverCA string
	root     *x509.CertPool
	log      string
	stop     func()
}

func startPebble(t *testing.T, target *host) *pebble {
	t.Helper()
	folder := t.TempDir()
	at := func(name string) string { return filepath.Join(folder, name) }
	address := func(base int) string { return fmt.Sprintf("%s:%d", controllerAddress, base+target.number) }
	api, management, dns := address(14000), address(15000), address(16000)
	clitest.Execute(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=pebble",
		"-addext", "subjectAltName=IP:"+controllerAddress, "-keyout", at("key"), "-out", at("crt")).Exits(0)
	imagetest.WriteFile(at("config"), fmt.Appendf(nil,
		`{"pebble": {"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q, "httpPort": 80, "tlsPort": 443}}`,
		api, management, at("crt"), at("key")))
	p := &pebble{directory: "https://" + api + "/dir", serverCA: string(imagetest.Must(os.ReadFile(at("crt")))), log: at("pebble.log")}

	start := func(program string, args ...string) (stop func()) {
		log := imagetest.Must(os.Create(at(program + ".log")))
		defer log.Close()
		server := exec.CommandContext(t.Context(), filepath.Join(proxyTools(), program), args...)
		server.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0"}
		server.Stdout = log
		server.Stderr = log
		imagetest.Check(server.Start())
		stop = func() {
			_ = server.Process.Kill() // it may have ended
			_ = server.Wait()
		}
		t.Cleanup(stop)
		return stop
	}
	start("pebble-challtestsrv", "-dnsserver", dns, "-management", address(17000), "-defaultIPv4", target.address, "-defaultIPv6", "",
		"-http01", "", "-https01", "", "-tlsalpn01", "", "-doh", "")
	p.stop = start("pebble", "-config", at("config"), "-dnsserver", dns)
	p.root = p.fetchRoot(t, management)
	return p
}

func (p *pebble) fetchRoot(t *testing.T, management string) *x509.CertPool {
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(p.serverCA))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted, MinVersion: tls.VersionTLS12}}}
	defer client.CloseIdleConnections()
	root := x509.NewCertPool()
	clitest.Await(t, "Pebble's root", func() bool {
		response, err := client.Do(imagetest.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+management+"/roots/0", nil)))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return root.AppendCertsFromPEM(imagetest.Must(io.ReadAll(response.Body)))
	})
	return root
}

const acmeProject = `
settings:
  proxy: {email: ops@example.com, acme_directory: %q, acme_ca: %q}
  site: {host: [example.com, shop.internal], redirect_from: www.example.com}
  admin: {host: admin.example.com, basic_auth: {user: ann, password: "${secret:password}"}}
nodes:
  a: {ssh: %s, modules: [proxy, site, admin]}
`

func TestACMEIssuesACertificateForEachName(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		ca := startPebble(t, h)
		p := newProxied(t, h, proxyImages(), fmt.Sprintf(acmeProject, ca.directory, ca.serverCA, h.name), "site", "admin")
		p.tls.RootCAs = ca.root
		p.setSecret("admin/password", nextPassword)
		p.apply().Exits(0)

		t.Log("a client that trusts only Pebble's root is answered at each host and redirect")
		answers := map[string]string{
			"example.com":       "200 a/site /x?q=1",
			"shop.internal":     "200 a/site /x?q=1",
			"www.example.com":   "308 https://example.com/x?q=1",
			"admin.example.com": "401",
		}
		serials := map[string]string{}
		for name, want := range answers {
			p.await("https://"+name+"/x?q=1", want)
			p.expect("http://"+name+"/x?q=1", "308 https://"+name+"/x?q=1")
			serials[name] = p.serialOf(name)
		}
		p.expect(withLogin("https://admin.example.com/", "ann", nextPassword), "200 a/admin /")
		if err := p.openSocket("wss://example.com/socket")(); err != nil {
			t.Errorf("the WebSocket: %v", err)
		}
		if log := string(imagetest.Must(os.ReadFile(ca.log))); strings.Count(log, "set VALID by completed challenge") < len(answers) {
			t.Errorf("Pebble didn't validate each name:\n%s", log)
		}

		t.Log("a new container has the same certificates, while Pebble is down")
		ca.stop()
		h.run("$engine rm --force outfit_proxy_server")
		p.apply().Exits(0)
		for name, want := range answers {
			p.expect("https://"+name+"/x?q=1", want)
			if serial := p.serialOf(name); serial != serials[name] {
				t.Errorf("%s has the certificate %s, and had %s", name, serial, serials[name])
			}
		}
		p.settled()
	})
}

func (p *proxied) serialOf(name string) string {
	p.t.Helper()
	response, err := p.client.Do(imagetest.Must(http.NewRequestWithContext(p.t.Context(), http.MethodGet, "https://"+name, nil)))
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.TLS.PeerCertificates[0].SerialNumber.String()
}
