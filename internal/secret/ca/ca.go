// Package ca is a project's certificate authority, which vouches for <node>.internal.
package ca

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret/seal"
)

const (
	year = 365 * 24 * time.Hour
	// Lifetime is how long a node's certificate is valid.
	Lifetime   = year
	caLifetime = 25 * year
	// backdating allows for a node whose clock is behind.
	backdating = time.Hour
)

// New returns a new CA's certificate and key, in PEM. Its name constraints allow no name outside the mesh.
func New(project spec.Name, now time.Time) (certificate, key string, err error) {
	private, key, err := seal.NewSigningKey()
	if err != nil {
		return "", "", err
	}
	own := &x509.Certificate{
		Subject:                     pkix.Name{Organization: []string{"Outfit"}, CommonName: string(project)},
		NotBefore:                   now.Add(-backdating),
		NotAfter:                    now.Add(caLifetime),
		IsCA:                        true,
		BasicConstraintsValid:       true,
		MaxPathLenZero:              true,
		KeyUsage:                    x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true,
		PermittedDNSDomains:         []string{mesh.Domain},
		ExcludedIPRanges: []*net.IPNet{
			{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
			{IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)},
		},
	}
	certificate, err = encode(x509.CreateCertificate(rand.Reader, own, own, private.Public(), private))
	return certificate, key, err
}

// Authority can issue certificates.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Open reads what New returned.
func Open(certificate, key string) (a Authority, err error) {
	a.certificate, err = parse(certificate)
	if err == nil {
		a.key, err = seal.ParseSigningKey(key)
	}
	return a, err
}

// Issue returns a node's certificate for its public key, for servers and clients.
func (a Authority) Issue(node spec.Name, publicKey []byte, now time.Time) (string, error) {
	key, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return "", fmt.Errorf("the enrolled TLS key: %w", err)
	}
	if now.Add(Lifetime).After(a.certificate.NotAfter) {
		return "", fmt.Errorf("the project's authority ends on %s; delete its file in the state, and the next apply makes a new one",
			a.certificate.NotAfter.Format(time.DateOnly))
	}
	name := mesh.NameOf(node)
	own := &x509.Certificate{
		DNSNames:    []string{name},
		NotBefore:   now.Add(-backdating),
		NotAfter:    now.Add(Lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if len(name) <= 64 { // all that a common name may hold
		own.Subject.CommonName = name
	}
	return encode(x509.CreateCertificate(rand.Reader, own, a.certificate, key, a.key))
}

// Term is when a certificate is due for renewal, which is after two thirds of its life, and when it expires.
type Term struct{ Renew, End time.Time }

// TermOf returns a node's certificate's term. It is zero unless that CA issued the certificate for that
// node and key.
func TermOf(certificate, authority string, node spec.Name, publicKey []byte) Term {
	own, ownErr := parse(certificate)
	issuer, issuerErr := parse(authority)
	if ownErr != nil || issuerErr != nil || own.CheckSignatureFrom(issuer) != nil ||
		own.VerifyHostname(mesh.NameOf(node)) != nil || !bytes.Equal(own.RawSubjectPublicKeyInfo, publicKey) {
		return Term{}
	}
	return termOf(own)
}

func termOf(c *x509.Certificate) Term {
	return Term{c.NotAfter.Add(-c.NotAfter.Sub(c.NotBefore) / 3), c.NotAfter}
}

// Span returns the term of any certificate, whoever signed it.
func Span(certificate string) (_ Term, valid bool) {
	parsed, err := parse(certificate)
	if err != nil {
		return Term{}, false
	}
	return termOf(parsed), true
}

func encode(der []byte, err error) (string, error) {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), err
}

func parse(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("the certificate is damaged")
	}
	return x509.ParseCertificate(block.Bytes)
}
