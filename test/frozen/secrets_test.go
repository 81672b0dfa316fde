package frozen

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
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

func TestAPrivateFileLeavesTheStateAndStillRollsBack(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *site) {
		inTheClear := func() (files []string) {
			kept := imagetest.Must(filepath.Glob(s.path("shop/outfit.state/releases/*/*")))
			for _, file := range append(kept, s.path("nodes/web/var/lib/outfit/state.json")) {
				if strings.Contains(string(imagetest.Must(os.ReadFile(file))), "edition, as") {
					files = append(files, file)
				}
			}
			return files
		}
		if len(inTheClear()) < 2 {
			t.Fatal("the fixture doesn't have the template")
		}
		imagetest.Check(os.Chmod(s.path("shop/modules/app/app.conf"), 0o600))
		s.shop("apply", "--yes").Says("web: no changes", "replace each key or password in them:\n  app: app.conf")
		s.shop("apply", "--yes").Lacks("in the clear")
		s.remove("shop/modules")
		s.remove(adminKey)
		back := s.shop("rollback", "--to", "1", "--yes")
		back.Lacks("edition, as")
		back.Lacks("in the clear")
		s.holds(edition("first"))
		if files := inTheClear(); len(files) > 0 {
			t.Errorf("it is still in %v", files)
		}
	})
}
