package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (s site) rotate(name string) { imagetest.Must(s.Open().Vault.Rotate(name)) }

// startsWith returns what a file holds each time that a container starts from now on.
func (s site) startsWith(container, file string) *[]string {
	var seen []string
	s.Engine.Before = func(verb, name string) error {
		if verb == "start" && name == s.root("a").ContainerName(container) {
			seen = append(seen, s.Read(file))
		}
		return nil
	}
	return &seen
}

func TestARotationRestartsAReaderInAnEarlierModule(t *testing.T) {
	backup := func(edition int) string {
		return install("plain", container("job", mounts("/etc/db:/in:ro"), fmt.Sprintf("env: {EDITION: '%d'}", edition)))
	}
	for name, edition := range map[string]int{"alone": 1, "with a change of its own": 2} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Write("a/etc/db/other", "")
			s.Module("backup", backup(1))
			s.Module("db", "own_secrets: {admin: /etc/db/admin}")
			s.Declare("a=backup, db")
			s.apply()
			s.rotate("db/admin")
			s.Module("backup", backup(edition))
			seen := s.startsWith("backup.job", "a/etc/db/admin")
			s.apply()
			if len(*seen) != edition || (*seen)[edition-1] != s.Read("a/etc/db/admin") {
				t.Errorf("it started with %q, and the secret is %q", *seen, s.Read("a/etc/db/admin"))
			}
			s.settled()
		})
	}
}

func TestANewCredentialDoesNotRestartAProviderThatMountsTheConsumersFolder(t *testing.T) {
	s := newSite(t)
	s.Write("a/etc/keys/other", "")
	s.Module("db", "provides: [database]\ngrants: {database: /grants}\n"+install("plain", container("server", mounts("/etc/keys:/in:ro"))))
	s.Module("web", "requires: [database]\nsecrets: {database: /etc/keys/web}")
	s.Declare("a=db, web")
	s.apply()
	s.rotate("database")
	seen := s.startsWith("db.server", "a/etc/keys/web")
	if s.apply(); len(*seen) > 0 {
		t.Error("the provider was restarted")
	}
}

func TestARenameBringsBackNoOldSharedSecret(t *testing.T) {
	const renamed = "={name: store, module: db, renamed_from: db}"
	for name, change := range map[string]func(site) string{
		"in a rollback": func(s site) string {
			s.rotate("store/key")
			s.apply()
			newest := s.Read("a/key")
			s.rollBack("1")
			return newest
		},
		"on the second node": func(s site) string {
			s.rotate("db/key")
			s.apply()
			newest := s.Read("b/key")
			s.Declare("a"+renamed, "b"+renamed)
			s.apply()
			return newest
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Module("db", "own_secrets: {key: {path: /key, shared: true}}")
			s.Declare("a=db", "b=db")
			s.apply()
			s.Declare("a"+renamed, "b=db")
			s.apply()
			if newest := change(s); s.Read("a/key") != newest || s.Read("b/key") != newest {
				t.Errorf("the nodes have %q and %q, want %q", s.Read("a/key"), s.Read("b/key"), newest)
			}
		})
	}
}

func TestARenameLeavesAnUnrelatedSharedSecretAlone(t *testing.T) {
	s := newSite(t)
	s.Module("db", "own_secrets: {key: {path: /key, shared: true}}")
	s.Declare("a=db", "b={name: store, module: db}")
	s.apply()
	s.rotate("db/key")
	s.apply()
	theirs := s.Read("b/key")
	s.Declare("a={name: store, module: db, renamed_from: db}", "b={name: store, module: db}")
	if s.apply(); s.Read("b/key") != theirs {
		t.Error("the other node's secret has changed")
	}
}

// withAdmin returns a site whose node a has the module db, with a row in a folder and the secret admin.
func withAdmin(t *testing.T, escrow bool) site {
	return withRow(t, fmt.Sprintf("own_secrets: {admin: {path: /admin, escrow: %t}}\n", escrow)+
		install("plain", folder("/srv/db"), container("server", mounts("/srv/db:/data"))))
}

func TestCopiedDataKeepsItsModulesSecrets(t *testing.T) {
	for name, c := range map[string]struct {
		escrow  bool
		between []string
		nodes   []string
		targets []string
	}{
		"from the old node":              {nodes: []string{"a", "b=db"}},
		"with only the new node applied": {nodes: []string{"a", "b=db"}, targets: []string{"b"}},
		"in two applies":                 {between: []string{"a", "b"}, nodes: []string{"a", "b=db"}},
		"with a new name":                {escrow: true, nodes: []string{"a", "b={name: store, module: db}"}},
		"from the escrow":                {escrow: true, nodes: []string{"b=db"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := withAdmin(t, c.escrow)
			password := s.Read("a/admin")
			if c.between != nil {
				s.Declare(c.between...)
				s.apply()
			}
			s.Write("b/srv/db/row", "")
			s.Declare(c.nodes...)
			p := s.apply(c.targets...)
			if s.Read("b/admin") != password || len(p.Minted) > 0 {
				t.Errorf("the secret is %q, want %q; the plan mints %q", s.Read("b/admin"), password, p.Minted)
			}
			saysSo := func(note string) bool { return strings.Contains(note, "takes the value of a/db/admin") }
			if notes := p.Nodes[len(p.Nodes)-1].Notes; !slices.ContainsFunc(notes, saysSo) {
				t.Errorf("the plan notes %q", notes)
			}
			if p := s.apply("b"); !p.Idle() {
				t.Errorf("still to do: %+v", p.Nodes)
			}
		})
	}
}

func TestAnOutdatedCopyThatIsAcceptedKeepsItsSecret(t *testing.T) {
	s := withAdmin(t, false)
	password := s.Read("a/admin")
	s.Write("b/srv/db/row", "")
	s.writeLater("a/db.server:/data/later")
	s.Declare("a", "b=db")
	s.refuses("to go on without what was written since, add --abandon-data a/db")
	s.apply("a/db")
	s.has("b/db.server:/data/row")
	if s.Read("b/admin") != password {
		t.Error("the secret has changed")
	}
}

func TestDataThatIsCopiedBackBringsItsNewerSecret(t *testing.T) {
	s := withRow(t, "own_secrets: {admin: /admin}\n"+database)
	first := s.Read("a/admin")
	s.Declare("a", "b=db")
	s.apply("a/db")
	s.write("b/db.server:/data/later")
	second := s.Read("b/admin")
	s.copyAsHinted(s.tryRollBack("1"))
	s.rollBack("1")
	s.has("a/db.server:/data/later")
	if first == second || s.Read("a/admin") != second {
		t.Errorf("the secret was %q, then %q, and is %q", first, second, s.Read("a/admin"))
	}
}

func TestGoingBackToOlderDataKeepsItsSecret(t *testing.T) {
	s := withAdmin(t, true)
	password := s.Read("a/admin")
	s.Declare("a", "b=db")
	s.apply("a/db")
	s.write("b/db.server:/data/later")
	s.Declare("a=db", "b")
	if s.apply("b/db"); s.Read("a/admin") != password {
		t.Error("the secret has changed")
	}
}

func TestAMoveIsRefusedIfItsSecretsCannotFollow(t *testing.T) {
	s := withAdmin(t, false)
	s.Write("b/srv/db/row", "")
	s.Declare("b=db")
	s.refuses("isn't escrowed")
	if p := s.apply("a/db"); fmt.Sprint(p.Minted) != "[b/db/admin]" {
		t.Errorf("the plan mints %q", p.Minted)
	}
}

func TestAMoveIsRefusedIfTheDataMayBeOfEitherCopy(t *testing.T) {
	s := withAdmin(t, true)
	s.Declare("a=db", "b=db")
	s.apply()
	s.write("b/db.server:/data/row")
	password := s.Read("b/admin")
	s.Write("c/srv/db/row", "")
	s.Declare("a", "b", "c=db")
	_, err := s.try()
	fleettest.RequireError(t, err, fault.Refused, "different secrets")
	if s.apply("a/db"); s.Read("c/admin") != password {
		t.Error("it lacks the secret of b")
	}
}
