package detect

import (
	"strings"
	"testing"
)

func TestWhatIsShapedLikeAKey(t *testing.T) {
	long := strings.Repeat("aB3", 15)
	for content, want := range map[string]bool{
		"a\n-----BEGIN EC " + "PRIVATE KEY-----\nb":     true,
		"---- BEGIN SSH2 ENCRYPTED " + "PRIVATE KEY --": true,
		"AGE-SECRET-" + "KEY-1" + long:                  true,
		"[Interface]\nPrivateKey = " + long[:43] + "=":  true,
		"    client-key-data: " + long:                  true,
		`{"kty":"EC","d":"` + long + `"}`:               true,
		"token: ghp" + "_" + long:                       true,
		"-----BEGIN CERTIFICATE-----":                   false,
		"PrivateKey = ${secret:key}":                    false,
		`{"kty":"EC","x":"` + long + `"}`:               false,
		"# Keep the PRIVATE KEY elsewhere":              false,
	} {
		if HoldsKey([]byte(content)) != want {
			t.Errorf("%q: want %t", content, want)
		}
	}
	for name, want := range map[string]bool{
		"tls.key": true, "conf/.env": true, "/etc/app/db_password": true, "id_ed25519": true,
		"tls.crt": false, "id_ed25519.pub": false, "nginx.conf": false, ".ssh/authorized_keys": false,
	} {
		if IsKeyName(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}
