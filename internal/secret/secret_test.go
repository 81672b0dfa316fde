package secret

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet/render"
	"github.com/outfit/outfit/internal/module"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/secret/ca"
	"github.com/outfit/outfit/internal/secret/seal"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// site is a project whose nodes a and b run the module app.
type site struct {
	*testing.T
	folder string
	now    time.Time
	output bytes.Buffer
	keys   map[spec.Name]*seal.NodeKeys
}

func newSite(t *testing.T, wiring string) *site {
	s := &site{T: t, folder: t.TempDir(), now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), keys: map[spec.Name]*seal.NodeKeys{}}
	t.Setenv("HOME", t.TempDir())
	s.write("modules/app/module.yaml", "name: app\nversion: 1.0.0\n"+wiring)
	s.listAdmins(s.become("first"))
	return s
}

func (s *site) write(name, content string) {
	path := filepath.Join(s.folder, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
}

// become makes the test run as a user, and returns that user's public key.
func (s *site) become(user string) string {
	s.Setenv(admin.KeyVariable, filepath.Join(os.Getenv("HOME"), user))
	public, _, _, err := admin.Own()
	check(err)
	return public
}

func (s *site) listAdmins(keys ...string) {
	s.write("outfit.yaml", fmt.Sprintf(`outfit: 1
name: shop
admins: [%s]
nodes:
  a: {ssh: 192.0.2.1, modules: [app]}
  b: {ssh: 192.0.2.2, modules: [app]}
`, strings.Join(keys, ", ")))
}

// vault reads the project afresh, as a new command would.
func (s *site) vault() *Vault {
	now := func() time.Time { return s.now }
	lines := progress.NewLines(&s.output)
	p := must(module.Load(s.Context(), s.folder, module.Options{Progress: lines, Now: now}))
	return &Vault{Project: p, Keys: &admin.Keyring{}, Progress: lines, Now: now}
}

// apply does what an apply does for secrets: it enrols the nodes, and saves the work that they need.
func (s *site) apply(nodes ...spec.Name) (*Work, error) {
	v := s.vault()
	next := v.WithoutDueCertificates(v.Project.State, nodes)
	wants := map[spec.Name]render.Wants{}
	for _, name := range nodes {
		wants[name] = v.Project.Wants[name]
		if !next.Nodes[name].Enrolled() {
			s.keys[name] = must(seal.ParseNodeKeys(must(seal.NewNodeKeys())))
			next.Edit(name, func(node *state.Node) { node.Keys = s.keys[name].Public })
		}
	}
	work, err := v.Survey(next, wants, func(name spec.Name) bool { return !next.Nodes[name].Enrolled() })
	if err != nil {
		return nil, err
	}
	if err := work.Unlock(next); err != nil {
		return nil, err
	}
	return work, v.Project.WriteState(must(work.Do(next)))
}

// value returns the secret as the node would open it, or "" if the node doesn't have it.
func (s *site) value(node spec.Name, name string) string {
	p := s.vault().Project
	wanted := p.Wants[node].Secrets
	sealed := p.State.Sealed(wanted[slices.IndexFunc(wanted, func(secret state.Secret) bool { return secret.Name == name })])
	if sealed == "" {
		return ""
	}
	return must(s.keys[node].Open(resource.Secret{Sealed: sealed}))
}

func (s *site) wantError(err error, want string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("got %v, want an error with %q", err, want)
	}
}

func (s *site) wantList(want string) {
	s.Helper()
	var got []string
	for _, e := range s.vault().List() {
		got = append(got, fmt.Sprint(e.Name, " ", e.Status, " ", e.Holders))
	}
	if strings.Join(got, ", ") != want {
		s.Errorf("the secrets are %q, want %q", got, want)
	}
}

func (s *site) wantNoPlaintext(values ...string) {
	s.Helper()
	files := os.DirFS(s.folder)
	check(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content := string(must(fs.ReadFile(files, path))) + s.output.String()
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(content, value) }) {
			s.Errorf("%s or the output holds a secret", path)
		}
		return nil
	}))
}

const ownAndShared = "own_secrets: {own: {path: /own}, cookie: {path: /cookie, shared: true}}"

func TestSecretsAreMintedOnceAndOnlySharedOnesAreEqual(t *testing.T) {
	s := newSite(t, ownAndShared)
	s.wantList("a/app/own pending [], app/cookie pending [], b/app/own pending []")
	if minted := must(s.apply("a", "b")).Minted; len(minted) != 3 {
		t.Errorf("%v were minted", minted)
	}
	own := s.value("a", "own")
	cookie := s.value("a", "cookie")
	if len(own) != 32 || len(cookie) != 32 || own == s.value("b", "own") || cookie != s.value("b", "cookie") {
		t.Error("own secrets must differ, and a shared one must not")
	}
	s.wantList("a/app/own sealed [a], app/cookie sealed [a b], b/app/own sealed [b]")
	s.wantNoPlaintext(own, cookie)

	s.become("stranger")
	if !must(s.apply("a", "b")).Idle() || s.value("a", "own") != own {
		t.Error("a second apply had work")
	}
}

func TestOnlyAnAdminGivesAnExistingSecretToANewNode(t *testing.T) {
	s := newSite(t, ownAndShared)
	must(s.apply("a"))
	s.become("stranger")
	_, err := s.apply("b")
	s.wantError(err, "node b needs the secret app/cookie: it is sealed to age1")

	s.become("first")
	must(s.apply("b"))
	if s.value("b", "cookie") != s.value("a", "cookie") {
		t.Error("the new node got another value")
	}
}

func TestASecretWithNoEscrowReachesANewNodeOnlyByRotation(t *testing.T) {
	s := newSite(t, "own_secrets: {cookie: {path: /cookie, shared: true, escrow: false}}")
	must(s.apply("a"))
	old := s.value("a", "cookie")
	s.wantList("app/cookie missing [a]")
	_, err := s.apply("b")
	s.wantError(err, "outfit secret rotate app/cookie")

	must(s.vault().Rotate("app/cookie"))
	must(s.apply("a", "b"))
	if got := s.value("b", "cookie"); got == old || got != s.value("a", "cookie") {
		t.Error("both nodes must have one new value")
	}
}

func TestASuppliedSecretMustBeSetAndIsNeverMinted(t *testing.T) {
	s := newSite(t, "own_secrets: {token: {path: /token, supplied: true}, own: {path: /own}, local: {supplied: true, escrow: false}}")
	_, err := s.apply("a")
	s.wantError(err, "outfit secret set app/token")
	s.wantError(s.vault().Suppliable("app/own"), "is minted, not supplied")
	s.wantError(s.vault().Suppliable("app/tokn"), `did you mean "app/token"`)
	_, err = s.vault().Rotate("app/token")
	s.wantError(err, "Outfit can't mint it")
	_, err = s.vault().Rotate("app/own")
	s.wantError(err, "hasn't been minted yet")

	must(s.vault().Set("app/token", "the first value"))
	must(s.apply("a"))
	must(s.vault().Set("app/token", "the second value"))
	must(s.apply("b"))
	if s.value("a", "token") != "the second value" || s.value("b", "token") != "the second value" {
		t.Error("a node lacks the current value")
	}
	s.wantNoPlaintext("the first value", "the second value")
}

func TestRotatingChangesJustTheNamedSecrets(t *testing.T) {
	for word, want := range map[string][3]bool{
		"a/app/own":  {true, false, false},
		"app/own":    {true, true, false},
		"app/cookie": {false, false, true},
	} {
		s := newSite(t, ownAndShared)
		values := func() [3]string { return [3]string{s.value("a", "own"), s.value("b", "own"), s.value("b", "cookie")} }
		must(s.apply("a", "b"))
		before := values()
		must(s.vault().Rotate(word))
		for i, value := range values() {
			if value == "" || (value != before[i]) != want[i] {
				t.Errorf("rotating %s took secret %d from %q to %q", word, i, before[i], value)
			}
		}
	}
}

func TestAForgottenNodeKeepsWhatWasEscrowedAndLosesTheRest(t *testing.T) {
	s := newSite(t, "own_secrets: {own: {path: /own}, local: {path: /local, escrow: false}}")
	must(s.apply("a", "b"))
	own := s.value("a", "own")
	local := s.value("a", "local")
	p := s.vault().Project
	_, err := Forget(p, "c")
	s.wantError(err, `there is no node "c"`)
	forgotten := must(Forget(p, "a"))
	if got := fmt.Sprint(forgotten.Kept, forgotten.Lost); got != "[a/app/own] [a/app/local]" {
		t.Errorf("kept and lost are %s", got)
	}
	check(forgotten.Save(p))
	if s.value("a", "own") != "" {
		t.Error("the old key still opens a secret")
	}
	must(s.apply("a"))
	if s.value("a", "own") != own || s.value("a", "local") == local {
		t.Error("only the escrowed secret must keep its value")
	}
}

func TestEscrowsFollowTheListOfAdminsOnceAnOldAdminApplies(t *testing.T) {
	s := newSite(t, ownAndShared)
	must(s.apply("a", "b"))
	opens := func(user string) bool {
		file := must(os.ReadFile(filepath.Join(os.Getenv("HOME"), user)))
		_, err := seal.Open(s.vault().Project.State.Shared["app/cookie"].Escrow.Sealed,
			must(age.ParseIdentities(bytes.NewReader(file)))...)
		return err == nil
	}
	s.listAdmins(s.become("second"))
	changes := must(s.apply("a")).Admins
	if len(changes.Added) != 1 || len(changes.Removed) != 1 || opens("second") ||
		!strings.Contains(s.output.String(), "still sealed to other admins") {
		t.Errorf("listing oneself must not be enough: %v %s", changes, &s.output)
	}
	s.become("first")
	must(s.apply("a"))
	if opens("first") || !opens("second") || must(s.apply("a")).Admins.Any() {
		t.Error("only the new admin must open the escrow")
	}
}

func TestACertificateIsRenewedInItsLastThirdAndRequiredOnceItEnds(t *testing.T) {
	s := newSite(t, "certificate: {into: /tls.crt, key: /tls.key}")
	issued := func() string { return fmt.Sprint(must(s.apply("a")).Issued) }
	if got := issued(); got != "[the project's authority a.internal]" {
		t.Errorf("at first %s were issued", got)
	}
	s.now = s.now.Add(ca.Lifetime / 2)
	if got := issued(); got != "[]" {
		t.Errorf("halfway %s were issued", got)
	}
	s.now = s.now.Add(ca.Lifetime / 4)
	s.become("stranger")
	if got := issued(); got != "[]" || !strings.Contains(s.output.String(), "can't be renewed") {
		t.Errorf("without the key %s were issued: %s", got, &s.output)
	}
	s.become("first")
	if got := issued(); got != "[a.internal]" || !Nodes(s.vault().Project)[0].Certificate.Equal(s.now.Add(ca.Lifetime)) {
		t.Errorf("with the key %s were issued", got)
	}
	s.now = s.now.Add(2 * ca.Lifetime)
	s.become("stranger")
	_, err := s.apply("a")
	s.wantError(err, "takes the authority's key")
}
