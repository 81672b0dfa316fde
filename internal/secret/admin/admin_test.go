package admin

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newUser gives the test an empty home.
func newUser(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv(KeyVariable, "")
	return home
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func newSSHKey(passphrase string) (public, private string) {
	_, key, _ := ed25519.GenerateKey(nil)
	block := must(ssh.MarshalPrivateKey(key, ""))
	if passphrase != "" {
		block = must(ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase)))
	}
	authorized := ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key.Public())))
	return strings.TrimSpace(string(authorized)), string(pem.EncodeToMemory(block))
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestAUsersKeyIsMadeOnceAndNeverReplaced(t *testing.T) {
	newUser(t)
	public, path, made, err := Own()
	if !made || err != nil {
		t.Fatal(made, err)
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("its mode is %v", mode)
	}
	if must(create(path)) {
		t.Error("a run that lost the race reports a new key")
	}
	again, _, made, err := Own()
	if again != public || made || err != nil {
		t.Errorf("the second time: %s %t %v", again, made, err)
	}
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("%v are left", files)
	}
	if got := must(new(Keyring).Open(must(Seal("x", []string{public})), []string{public})); got != "x" {
		t.Errorf("got %q", got)
	}
}

func TestNoErrorQuotesAPrivateKey(t *testing.T) {
	home := newUser(t)
	key := must(age.GenerateX25519Identity()).String()
	damaged := filepath.Join(home, "damaged")
	write(t, damaged, key[:len(key)-3])

	t.Setenv(KeyVariable, damaged)
	_, _, _, unreadable := Own()
	t.Setenv(KeyVariable, key)
	_, _, _, misplaced := Own()
	_, listed := Seal("x", []string{key})
	for want, err := range map[string]error{
		"neither an age key":         unreadable,
		"takes a file's path":        misplaced,
		"not a whole age public key": listed,
	} {
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), key[20:40]) {
			t.Errorf("the key is in %q", err)
		}
	}
}

func TestAnAdminsSSHKeyIsFoundByItsPublicHalfOrItsName(t *testing.T) {
	public, private := newSSHKey("")
	colleague := must(age.GenerateX25519Identity()).Recipient().String()
	admins := []string{colleague, public}
	sealed := must(Seal("x", admins))
	for name, c := range map[string]struct {
		files map[string]string
		opens bool
	}{
		"beside its public half": {map[string]string{"work": private, "work.pub": public + " me@host\n"}, true},
		"named for its kind":     {map[string]string{"id_ed25519": private}, true},
		"beside unrelated files": {map[string]string{"id_ed25519": private, "id_rsa": "damaged", "config": "Host *"}, true},
		"under any other name":   {map[string]string{"work": private}, false},
	} {
		t.Run(name, func(t *testing.T) {
			home := newUser(t)
			for file, content := range c.files {
				write(t, filepath.Join(home, ".ssh", file), content)
			}
			got, err := new(Keyring).Open(sealed, admins)
			if !c.opens {
				wantError(t, err, "it is sealed to "+colleague)
			} else if got != "x" || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestAPassphraseIsAskedForOnceAndOnlyIfItsKeyIsNeeded(t *testing.T) {
	public, private := newSSHKey("open sesame")
	other, _ := newSSHKey("")
	write(t, filepath.Join(newUser(t), ".ssh/id_ed25519"), private)
	asked := 0
	keys := &Keyring{Passphrase: func(string) ([]byte, error) {
		asked++
		return []byte("open sesame"), nil
	}}
	_, err := keys.Open(must(Seal("x", []string{other})), []string{other})
	wantError(t, err, "have one of those admins run this")
	if asked != 0 {
		t.Error("it was asked for a secret that its key can't open")
	}
	sealed := must(Seal("x", []string{public}))
	for range 2 {
		if got := must(keys.Open(sealed, []string{public})); got != "x" || asked != 1 {
			t.Errorf("got %q after %d questions", got, asked)
		}
	}
	_, err = new(Keyring).Open(sealed, []string{public})
	wantError(t, err, "there is no terminal to ask on")
}
