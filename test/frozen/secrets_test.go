package frozen

import (
	"crypto/x509"
	"testing"
)

// escrowed are the secrets that the admin's key opens, by their files on the nodes.
func (s *site) escrowed() map[string]string {
	return s.contents(
		map[string]string{"nodes/web/etc/app/licence.secret": licence, "nodes/web/etc/app/mail.secret": mailKey},
		"nodes/db/etc/store/admin.secret", "nodes/db/etc/store/session.secret",
	)
}

// secrets has one of each kind.
func (s *site) secrets() map[string]string {
	return s.contents(s.escrowed(),
		"nodes/db/etc/store/pepper.secret", "nodes/db/etc/store/tls.key", "nodes/db/etc/store/grants/web.app.secret", "nodes/web/etc/app/database.secret",
	)
}

func (s *site) contents(known map[string]string, names ...string) map[string]string {
	for _, name := range names {
		known[name] = s.read(name)
	}
	return known
}

func TestTheNodesKeysOpenEachKindOfSecret(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		secrets := s.secrets()
		for name := range secrets {
			s.remove(name)
		}
		s.shop("apply", "--yes")
		s.holds(secrets)
	})
}

func TestTheAdminsKeyGivesNewMachinesTheirSecretsAndACertificate(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *site) {
		escrowed, roots := s.escrowed(), x509.NewCertPool()
		roots.AddCert(s.certificate("nodes/db/etc/store/ca.crt"))
		s.remove("nodes")
		s.shop("node", "forget", "db")
		s.shop("node", "forget", "web")
		s.shop("apply", "--yes")
		s.holds(escrowed)
		if _, err := s.certificate("nodes/db/etc/store/tls.crt").Verify(x509.VerifyOptions{DNSName: "db.internal", Roots: roots}); err != nil {
			t.Errorf("the frozen authority doesn't vouch for the new certificate: %v", err)
		}
	})
}
