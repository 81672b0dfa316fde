package seal

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func newKeys(t *testing.T) (*NodeKeys, []byte) {
	t.Helper()
	file, err := NewNodeKeys()
	if err != nil {
		t.Fatal(err)
	}
	keys, err := ParseNodeKeys(file)
	if err != nil {
		t.Fatal(err)
	}
	return keys, file
}

func TestMintedSecretsUseTheWholeAlphabetEvenly(t *testing.T) {
	const secrets = 4000
	counts := map[rune]int{}
	for range secrets {
		secret := Mint()
		if len(secret) != 32 {
			t.Fatalf("%q is not 32 characters long", secret)
		}
		for _, c := range secret {
			counts[c]++
		}
	}
	// The bounds are nine standard deviations wide. Wrapping 64 values round 62 would double two counts.
	mean := secrets * 32 / len(alphabet)
	for _, c := range alphabet {
		if counts[c] < mean*8/10 || counts[c] > mean*12/10 {
			t.Errorf("%c came %d times, want about %d", c, counts[c], mean)
		}
	}
	if len(counts) != 62 {
		t.Errorf("%d different characters came", len(counts))
	}
}

func TestOnlyARecipientOpensASecret(t *testing.T) {
	first, _ := newKeys(t)
	second, _ := newKeys(t)
	stranger, _ := newKeys(t)
	const value = "line one\r\n\x00ünï"
	sealed, err := ToNodes(value, first.Public.Age, second.Public.Age)
	if err != nil {
		t.Fatal(err)
	}
	for _, keys := range []*NodeKeys{first, second} {
		if got, err := keys.Open(resource.Secret{Sealed: sealed}); got != value || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if got, err := stranger.Open(resource.Secret{Sealed: sealed}); got != "" || err == nil {
		t.Errorf("a stranger got %q, %v", got, err)
	}
	lines := strings.Split(sealed, "\n")
	for name, damaged := range map[string]string{
		"empty":        "",
		"plain text":   value,
		"a line short": strings.Join(append(lines[:2:2], lines[3:]...), "\n"),
	} {
		if got, err := first.Open(resource.Secret{Sealed: damaged}); err == nil {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestNothingIsSealedToAMissingKey(t *testing.T) {
	keys, _ := newKeys(t)
	for _, recipients := range [][]string{nil, {""}, {keys.Public.Age, "age1short"}} {
		if _, err := ToNodes("x", recipients...); err == nil {
			t.Errorf("it was sealed to %q", recipients)
		}
	}
}

func TestANodeGivesOutItsOwnKeyOnlyForTheEnrolledFingerprint(t *testing.T) {
	keys, _ := newKeys(t)
	reinstalled, _ := newKeys(t)
	for _, kind := range []resource.NodeKey{resource.TLSKey, resource.WireGuardKey} {
		wanted := resource.Secret{Key: kind, Public: keys.Public.Fingerprint(kind)}
		if private, err := keys.Open(wanted); private == "" || err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		if _, err := reinstalled.Open(wanted); err == nil {
			t.Errorf("%s: another node's key was given", kind)
		}
	}
	if _, err := keys.Open(resource.Secret{Key: "age"}); err == nil {
		t.Error("the age key was given")
	}
}

func TestADamagedKeyFileIsRefusedWithoutQuotingIt(t *testing.T) {
	keys, file := newKeys(t)
	for want, edits := range map[string][]func(*keysFile){
		"it is damaged": {
			func(f *keysFile) { f.Age = f.Age[:40] },
			func(f *keysFile) { f.TLS = f.TLS[:80] },
			func(f *keysFile) { f.WireGuard = f.WireGuard[4:] },
		},
		"it has format 2, and this Outfit reads 1; upgrade Outfit": {func(f *keysFile) { f.Version++ }},
	} {
		for _, edit := range edits {
			stored := keys.stored
			edit(&stored)
			data, _ := json.Marshal(stored)
			if _, err := ParseNodeKeys(data); err == nil || err.Error() != want {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
	if _, err := ParseNodeKeys(file[:len(file)/2]); err == nil || err.Error() != "it is damaged" {
		t.Errorf("half a file: %v", err)
	}
}
