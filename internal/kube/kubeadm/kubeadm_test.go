package kubeadm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const repeated = `# kept
apiServer:
  certSANs:
  - b.example.com
  - A.example.com
  - ""
  extraArgs:
  - name: tls-sni-cert-key
    value: one
  - name: v
    value: "2"
  - name: tls-sni-cert-key
    value: two
  extraVolumes:
  - {name: a, hostPath: /a, mountPath: /a}
  - {name: a, hostPath: /b, mountPath: /b}
apiVersion: kubeadm.k8s.io/v1beta4
future: {key: 1.10, other: 010}
kind: ClusterConfiguration
`

func TestEveryOccurrenceGoesAndAllElseStays(t *testing.T) {
	c, err := Parse(repeated)
	if err != nil {
		t.Fatal(err)
	}
	added := c.AddSANs([]SAN{"a.example.com", ""})
	if same, _ := c.Encode(); same != repeated || added != nil {
		t.Errorf("adding nothing gave %v and\n%s", added, same)
	}
	c.AddSANs([]SAN{"10.0.0.1"})
	c.RemoveArg("tls-sni-cert-key")
	c.RemoveVolume("a")
	c.SetArg(Arg{"v", "on"})
	const want = "# kept\napiServer:\n  certSANs:\n  - \"10.0.0.1\"\n  - A.example.com\n  - b.example.com\n  extraArgs:\n  - name: \"v\"\n    value: \"on\"\n"
	if got, _ := c.Encode(); got != want+repeated[strings.Index(repeated, "apiVersion"):] {
		t.Errorf("got\n%s", got)
	}
}

func TestWhatCouldNotBeEditedSafelyIsRefused(t *testing.T) {
	const head = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	for text, want := range map[string]string{
		"": "it has no", "[": "isn't YAML", "- a": "Outfit edits", head + "---\n" + head: "more than one", strings.Replace(head, "beta4", "beta5", 1): "v1beta5",
		head + "apiServer: {extraArgs: {v: '2'}}": "line 3", head + "apiServer: {certSANs: &s [a]}\netcd: {sans: *s}": "anchor",
	} {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestSANsAreValidated(t *testing.T) {
	for written, want := range map[string]SAN{" API.example.com ": "api.example.com", "*.a.b": "*.a.b", "FD00:0::1": "fd00::1", "a..b": "", "10.0.0.256": "", "a:6443": "", "a.*.b": "", "-a": "", "fe80::1%eth0": ""} {
		var got SAN
		if err := got.UnmarshalText([]byte(written)); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", written, got, err)
		}
	}
}

func FuzzAnArgumentStaysText(f *testing.F) {
	for _, seed := range []string{"v=2", "--a=b: c\nkind: x", "a=", "a=*b #c", "a=~"} {
		f.Add(seed, repeated)
		f.Add(seed, "{apiVersion: kubeadm.k8s.io/v1beta3, kind: ClusterConfiguration, apiServer: ~}")
	}
	f.Fuzz(func(t *testing.T, written, document string) {
		arg, argErr := ParseArg(written)
		c, err := Parse(document)
		if argErr != nil || err != nil {
			return
		}
		c.SetArg(arg)
		text, err := c.Encode()
		if err != nil {
			return
		}
		if again, err := Parse(text); err != nil || !slices.Contains(again.Args(), arg) {
			t.Errorf("%v became %v:\n%s", arg, err, text)
		}
	})
}
