package frozen

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (s *site) certificate(name string) *x509.Certificate {
	s.t.Helper()
	block, _ := pem.Decode([]byte(s.read(name)))
	if block == nil {
		s.t.Fatalf("%s isn't PEM", name)
	}
	return imagetest.Must(x509.ParseCertificate(block.Bytes))
}

func TestAPlanFindsNoChangeButACertificateThatIsDue(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *site) {
		var changed []string
		for _, node := range clitest.Decode[struct {
			Nodes []struct{ Steps []struct{ ID string } }
		}](s.shop("plan", "--locked", "--json")).Nodes {
			for _, step := range node.Steps {
				changed = append(changed, step.ID)
			}
		}
		var want []string
		if c := s.certificate("nodes/db/etc/store/tls.crt"); time.Until(c.NotAfter) < c.NotAfter.Sub(c.NotBefore)/3 {
			want = []string{"store.certificate"}
		}
		if !slices.Equal(changed, want) {
			t.Errorf("the plan changes %v, want %v", changed, want)
		}
	})
}

// status has no node's own state, which turns unhealthy when its certificate ends.
type status struct {
	Nodes []struct {
		Name      string
		AppliedAt string `json:"applied_at"`
		Images    []string
		Resources []struct{ ID, Type, State string }
		Release   struct {
			ID, Stage string
			Number    int
		}
	}
}

type whereabouts struct {
	Images []struct {
		Name, Digest string
		Nodes        []struct {
			Node, Module, Presence string
			Release                int
		}
	}
}

func TestTheFleetIsReportedAsItWas(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		same[status](s, "printed/status.json", s.shop("status", "--json").Stdout)
		s.shop("status", "web", "--check")
		same[whereabouts](s, "printed/why-flaw.json", s.shop("why", "CVE-2020-0001", "--json").Stdout)
		s.keepsValues("printed/why-port.json", s.shop("why", "5432", "--json").Stdout)
		s.keepsValues("printed/why-module.json", s.shop("why", "issue", "--json").Stdout)
		s.keepsValues("printed/why-file.json", s.onBothPlatforms("shop", "why", "app/tool:/opt/tool/latest", "--json").Stdout)
		s.keepsValues("printed/history.json", s.shop("history", "--json").Stdout)
		s.keepsValues("printed/secret-list.json", s.shop("secret", "list", "--json").Stdout)
		s.keepsValues("printed/node-list.json", s.shop("node", "list", "--json").Stdout)
	})
}

func TestAChangeAppliesAndEachFrozenReleaseComesBack(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		secrets := s.secrets()
		s.changeEdition("second", "third")
		s.shop("apply", "--yes", "--locked")
		s.holds(edition("third"))
		// A rollback has only the state and what the nodes kept.
		s.remove("shop/.outfit")
		s.remove("shop/modules")
		s.shop("rollback", "--to", "1", "--yes")
		s.holds(edition("first"))
		s.shop("rollback", "--to", "2", "--yes")
		s.holds(edition("second"))
		s.holds(secrets)
	})
}

func TestTheLastFrozenChangeIsUndone(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		s.changeEdition("second", "third")
		s.shop("apply", "--yes", "--locked")
		for _, name := range []string{"second", "first"} {
			s.shop("rollback", "--yes")
			s.holds(edition(name))
		}
		s.outfit("shop", "rollback", "--yes").Exits(3).Says("no earlier release")
	})
}

func TestADeletedNodeIsReportedAndEmptiedOnceTheStateCanReachIt(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		status := s.shop("status", "web")
		status.Lacks("differs from the project")
		status.Lacks("the project has")
		whole := s.read("shop/outfit.yaml")
		deleteWeb := func() {
			s.replace("shop/outfit.yaml", "  web: {local: true, root: ../nodes/web, modules: [app]}\n", "")
			s.replace("shop/outfit.yaml", "settings: {app: {edition: second}}", "")
		}
		deleteWeb()
		s.outfit("shop", "status", "--check", "--offline").Exits(4).Says("web: deleted")
		s.outfit("shop", "node", "empty", "web", "--yes", "--offline").Exits(3).Says("put the node back")
		s.write("shop/outfit.yaml", whole)
		s.shop("apply", "web", "--yes", "--locked")
		deleteWeb()
		s.shop("node", "empty", "web", "--yes", "--offline")
		s.holds(map[string]string{"nodes/web/etc/motd": "the machine's own\n"})
	})
}

func TestRemovingModulesPutsBackWhatWasThere(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *site) {
		s.replace("shop/outfit.yaml", "every_node: [motd]", "")
		s.replace("shop/outfit.yaml", "modules: [app]", "modules: []")
		s.replace("shop/outfit.yaml", "settings: {app: {edition: second}}", "")
		s.shop("apply", "--yes", "--offline")
		s.holds(map[string]string{"nodes/web/etc/motd": "the machine's own\n", "nodes/db/logins": ""})
		for _, name := range []string{"etc/app", "etc/issue", "opt"} {
			if _, err := os.Lstat(s.path("nodes/web/" + name)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s stays: %v", name, err)
			}
		}
	})
}

func TestTheStateIsRecoveredFromTheNodes(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		secrets := s.secrets()
		s.remove("shop/outfit.state")
		s.shop("state", "recover")
		s.keepsValues("printed/history.json", s.shop("history", "--json").Stdout)
		s.shop("rollback", "--to", "1", "--yes")
		s.holds(edition("first"))
		s.holds(secrets)
	})
}
