package resource

import (
	"encoding"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
)

// normalised reads text as a T and writes it again.
func normalised[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (string, error) {
	var value T
	if err := P(&value).UnmarshalText([]byte(text)); err != nil {
		return "", err
	}
	var written string
	err := json.Unmarshal(encode(value), &written)
	return written, err
}

// forms maps what users write to what it means. "" is a refusal.
var forms = []struct {
	read  func(string) (string, error)
	cases map[string]string
}{
	{normalised[Mode], map[string]string{"644": "0644", "0644": "0644", "0o755": "0755", "4755": "4755", "64": "", "0888": "", "17777": "", "rwx": ""}},
	{normalised[Duration], map[string]string{"90": "1m30s", "1.5": "1.5s", "10m": "10m0s", "7d": "7d", "0": "0s", "-1s": "", "d": "", "1w": "", "999999d": ""}},
	{normalised[Bytes], map[string]string{"1k": "1024", "128Mi": "134217728", "1GiB": "1073741824", "0": "", "lots": "", "1e30": ""}},
	{normalised[NanoCPUs], map[string]string{"1.5": "1.5", "250m": "0.25", "0": "", "NaN": "", "-1": ""}},
	{normalised[Path], map[string]string{"/a//b/": "/a/b", "/var/lib/outfitter": "/var/lib/outfitter", "a": "", "/": "", "/a/../b": "", "/a\nb": "", "/var/lib/outfit/lock": ""}},
	{normalised[Port], map[string]string{"80:8080": "80:8080", "53:53/UDP": "53:53/udp", "127.0.0.1:1:2": "127.0.0.1:1:2", "[::1]:1:2": "[::1]:1:2", "80": "80", "53/udp": "53/udp", "0": "", "0:1": "", "70000:1": "", "1.2.3:1:2": ""}},
	{normalised[Socket], map[string]string{"5432": "5432", "80/TCP": "80", "53/udp": "53/udp", "0": "", "65536": "", "1/sctp": "", "+1": ""}},
	{normalised[Volume], map[string]string{"data:/d/": "data:/d", "/a/:/b:ro,Z": "/a:/b:ro,Z", "./a:/b": "", "~/a:/b": "", "a/b:/c": "", "/a": "", "a:b": "", "a:/b:rx": ""}},
	{normalised[Device], map[string]string{"/dev/a": "/dev/a:/dev/a:rwm", "/dev/a:r": "/dev/a:/dev/a:r", "/dev/a:/b": "/dev/a:/b:rwm", "a": ""}},
	{normalised[Tmpfs], map[string]string{"/run": "/run", "/run:size=1m": "/run:size=1m", "run": ""}},
	{normalised[Host], map[string]string{"db:192.0.2.1": "db:192.0.2.1", "db=::1": "db:::1", "db:[::1]": "db:::1", "db": "", "a b:192.0.2.1": ""}},
	{normalised[UnitName], map[string]string{"web": "web.service", "a@b.timer": "a@b.timer", "php8.2-fpm": "php8.2-fpm.service", "-x": "", "a/b": "", "a*": ""}},
	{normalised[Capability], map[string]string{"cap_net_admin": "NET_ADMIN", "all": "ALL", "NET_ADMN": ""}},
	{normalised[Image], map[string]string{"a@" + digest.FromString("").String(): "a@" + digest.FromString("").String(), "a:latest": "", "a@": "", "a@sha256:" + strings.Repeat("0", 64): ""}},
}

func TestValuesAreReallyParsed(t *testing.T) {
	for _, form := range forms {
		for text, want := range form.cases {
			if got, err := form.read(text); got != want || (err != nil) != (want == "") {
				t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
			}
		}
	}
}

// A value that changed on its way to the node would never stop showing in plans.
func FuzzValuesSurviveTheTripToTheNode(f *testing.F) {
	for _, form := range forms {
		for text := range form.cases {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, form := range forms {
			if first, err := form.read(text); err == nil {
				if second, err := form.read(first); second != first {
					t.Errorf("%q became %q and then %q, %v", text, first, second, err)
				}
			}
		}
	})
}

// Nodes store resources as JSON and label containers with fingerprints, so a change in
// either would restart every container.
func TestAResourceKeepsItsStoredFormAndFingerprint(t *testing.T) {
	image := "m/app@" + digest.FromString("").String()
	body := fmt.Sprintf(`"image":%q,"command":["a","<b>"],"env":{"A":"1"},"ports":["1:2"],"volumes":["v:/v"],"memory":"1024","stop_timeout":"0s"}`, image)
	stored := `{"id":"m.c","type":"container","restart_on":["m.f"],"ready":{"tcp":"a:1"},` + body
	var resource Resource
	if err := json.Unmarshal([]byte(stored), &resource); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(stored, string(encode(resource))); diff != "" {
		t.Error(diff)
	}
	if got := Fingerprint(resource.Body); got != digest.FromString("{"+body) {
		t.Errorf("the fingerprint is %s", got)
	}
	if err := json.Unmarshal([]byte(`{"id":"m.c","type":"later"}`), &resource); err == nil {
		t.Error("an unknown type was taken")
	}
}

func TestPortsClashOnlyWhereTheyOverlap(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"80:1", "80:2"}: true, {"80:1", "127.0.0.1:80:1"}: true, {"0.0.0.0:80:1", "127.0.0.1:80:1"}: true,
		{"80:1", "81:1"}: false, {"80:1", "80:1/udp"}: false, {"127.0.0.1:80:1", "127.0.0.2:80:1"}: false, {"0.0.0.0:80:1", "[::1]:80:1"}: false,
	} {
		var a, b Port
		if a.UnmarshalText([]byte(pair[0])) != nil || b.UnmarshalText([]byte(pair[1])) != nil || a.Clashes(b) != want {
			t.Errorf("%v: want %t", pair, want)
		}
	}
}
