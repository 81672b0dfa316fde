package data

import (
	"fmt"
	"testing"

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
