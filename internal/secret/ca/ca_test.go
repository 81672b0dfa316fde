package ca

import (
	"crypto/rand"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret/seal"
)

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA(t *testing.T) (Authority, string) {
	t.Helper()
	certificate, key, err := New("shop", start)
	if err != nil {
		t.Fatal(err)
	}
	return must(Open(certificate, key)), certificate
}

func nodeKey() []byte { return must(seal.ParseNodeKeys(must(seal.NewNodeKeys()))).Public.TLS }

func (a Authority) verify(certificate, host string, usage x509.ExtKeyUsage, at time.Time) error {
	roots := x509.NewCertPool()
	roots.AddCert(a.certificate)
	options := x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{usage}}
	_, err := must(parse(certificate)).Verify(options)
	return err
}

func TestANodesCertificateIsValidForItsNameForAYear(t *testing.T) {
	a, _ := newCA(t)
	for _, node := range []string{"db", strings.Repeat("n", 63)} {
		certificate := must(a.Issue(spec.Name(node), nodeKey(), start))
		for name, c := range map[string]struct {
			host  string
			usage x509.ExtKeyUsage
			at    time.Time
			valid bool
		}{
			"as a server":           {node, x509.ExtKeyUsageServerAuth, start, true},
			"as a client":           {node, x509.ExtKeyUsageClientAuth, start, true},
			"with a clock behind":   {node, x509.ExtKeyUsageServerAuth, start.Add(-59 * time.Minute), true},
			"on its last day":       {node, x509.ExtKeyUsageServerAuth, start.Add(Lifetime - time.Hour), true},
			"after its end":         {node, x509.ExtKeyUsageServerAuth, start.Add(Lifetime + time.Hour), false},
			"for another node":      {"web", x509.ExtKeyUsageServerAuth, start, false},
			"for signing a program": {node, x509.ExtKeyUsageCodeSigning, start, false},
		} {
			if err := a.verify(certificate, c.host+".internal", c.usage, c.at); (err == nil) != c.valid {
				t.Errorf("%s %s: %v", node, name, err)
			}
		}
	}
}

func TestTheCAVouchesForNothingOutsideTheMesh(t *testing.T) {
	a, _ := newCA(t)
	for host, template := range map[string]*x509.Certificate{
		"example.com": {DNSNames: []string{"example.com"}},
		"192.0.2.1":   {IPAddresses: []net.IP{net.ParseIP("192.0.2.1")}},
		"2001:db8::1": {IPAddresses: []net.IP{net.ParseIP("2001:db8::1")}},
	} {
		template.NotAfter = start.Add(time.Hour)
		certificate := must(encode(x509.CreateCertificate(rand.Reader, template, a.certificate, a.key.Public(), a.key)))
		if err := a.verify(certificate, host, x509.ExtKeyUsageServerAuth, start); err == nil ||
			!strings.Contains(err.Error(), "not authorized") {
			t.Errorf("%s: got %v", host, err)
		}
	}
}

func TestACertificateHasATermOnlyForItsOwnCANodeAndKey(t *testing.T) {
	a, issuer := newCA(t)
	_, other := newCA(t)
	key := nodeKey()
	certificate := must(a.Issue("db", key, start))
	term := TermOf(certificate, issuer, "db", key)
	if left := term.End.Sub(term.Renew); !term.End.Equal(start.Add(Lifetime)) || left != (Lifetime+backdating)/3 {
		t.Errorf("the term is %v", term)
	}
	for name, got := range map[string]Term{
		"another CA":   TermOf(certificate, other, "db", key),
		"another node": TermOf(certificate, issuer, "web", key),
		"another key":  TermOf(certificate, issuer, "db", nodeKey()),
		"damage":       TermOf(certificate[:200], issuer, "db", key),
		"no CA":        TermOf(certificate, "", "db", key),
	} {
		if got != (Term{}) {
			t.Errorf("with %s the term is %v", name, got)
		}
	}
}

func TestWhatCannotBeIssuedIsRefused(t *testing.T) {
	a, issuer := newCA(t)
	if _, err := a.Issue("db", nodeKey(), start.Add(caLifetime-Lifetime+time.Hour)); err == nil {
		t.Error("a certificate would outlive its CA")
	}
	if _, err := a.Issue("db", nil, start); err == nil {
		t.Error("a node with no key got a certificate")
	}
	if _, err := Open(issuer, "not a key"); err == nil {
		t.Error("a damaged key was opened")
	}
	_, otherKey, _ := New("shop", start)
	if _, err := must(Open(issuer, otherKey)).Issue("db", nodeKey(), start); err == nil {
		t.Error("another CA's key signed")
	}
}
