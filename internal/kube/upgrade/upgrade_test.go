package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/version"
)

func parse(text string) (v version.Version) {
	if text != "" {
		v = version.MustParse(text)
	}
	return v
}

func imageVersion(text string) (v ImageVersion) {
	if err := v.UnmarshalText([]byte(text)); err != nil && text != "" {
		panic(err)
	}
	return v
}

// clusterAt has a node for each kubelet, named a, b and so on. The first is the control plane's.
func clusterAt(controlPlane string, kubelets ...string) Cluster {
	c := Cluster{ControlPlane: parse(controlPlane)}
	for i, kubelet := range kubelets {
		c.Nodes = append(c.Nodes, Node{Name: string(rune('a' + i)), ControlPlane: i == 0, Ready: true, Kubelet: parse(kubelet), Image: "os", ImageVersion: "v2.3.0"})
	}
	return c
}

func aiming(c Cluster, kubernetes, image string) Cluster {
	c.Target.Kubernetes = parse(kubernetes)
	c.Target.Image = image
	if kubernetes != "" {
		c.Target.Components = "components"
	}
	return c
}

func describe(h TargetDecision) string {
	return strings.Join(strings.Fields(fmt.Sprint(h.Outcome, " ", h.Reason, " ", strings.Join(h.Steps, " "), " ", strings.Join(h.Overrides, "; "), " ", h.ForcedFrom)), " ")
}

func TestDecisions(t *testing.T) {
	settled := clusterAt("1.33.4", "1.33.4", "1.33.4")
	halfway := aiming(clusterAt("1.34.3", "1.34.3", "1.33.4"), "1.34.3", "")
	unknown := Cluster{ControlPlane: parse("1.33.4"), Nodes: []Node{{Name: "new"}}}
	const busy, ahead = "an upgrade is under way, on b", "; the kubelet on a and b would be ahead of the control plane"
	mixed := clusterAt("1.33.4", "1.33.4")
	mixed.Nodes[0].Server = parse("1.34.3")
	for _, c := range []struct {
		cluster                   Cluster
		kubernetes, image, flags  string
		wantKubernetes, wantImage string
	}{
		{settled, "", "", "", "skipped", "skipped"},
		{settled, "1.33.4", "v2.3.0", "", "current", "current"},
		{settled, "1.33.5", "v2.3.1", "", "upgrade", "upgrade"},
		{settled, "1.34.0", "stream/lts/v2.4.0", "", "upgrade", "upgrade"},
		{settled, "1.34.0-rc.1", "", "", "upgrade", "skipped"},
		{settled, "1.33.4-rc.1", "stream/lts/v2.3.0", "", "refused v1.33.4-rc.1 isn't newer than v1.33.4" + ahead, "refused v2.3.0 isn't newer than v2.3.0"},
		{settled, "1.33.3", "v2.4.0", "", "refused v1.33.3 isn't newer than v1.33.4" + ahead, "upgrade"},
		{settled, "1.34.1", "v3.0.0", "", "upgrade", "refused v3.0.0 is on another major version than v2.3.0"},
		{settled, "2.0.0", "v2.2.9", "", "refused v2.0.0 is on another major version than v1.33.4", "refused v2.2.9 isn't newer than v2.3.0"},
		{settled, "1.36.1", "v2.5.0", "", "refused v1.36.1 is more than one minor ahead of v1.33.4 v1.34.x v1.35.x v1.36.1", "refused v2.5.0 is more than one minor ahead of v2.3.0 v2.4.x v2.5.0"},
		{settled, "1.35.0", "v2.2.0", "force", "upgrade v1.35.0 is more than one minor ahead of v1.33.4 v1.33.4", "upgrade v2.2.0 isn't newer than v2.3.0"},
		{settled, "1.33.1", "", "force", "upgrade v1.33.1 isn't newer than v1.33.4" + ahead + " v1.33.4", "skipped"},
		{settled, "1.34.0", "v2.4.0", "missing", "refused gone", "refused gone"},
		{settled, "1.34.0", "v2.4.0", "missing force", "refused gone", "refused gone"},
		{settled, "1.33.4", "v2.3.0", "missing", "current", "current"},
		{unknown, "1.34.0", "v9.0.0", "", "upgrade", "upgrade"},
		{halfway, "1.34.3", "", "", "current", "skipped"},
		{halfway, "1.34.4", "v2.4.0", "", "refused " + busy, "refused " + busy},
		{halfway, "1.34.4", "v2.4.0", "force", "upgrade " + busy, "upgrade " + busy},
		{halfway, "1.34.3", "", "force", "upgrade the same version is nothing to do; " + busy, "skipped"},
		{aiming(settled, "", "other"), "1.34.0", "", "", "refused an upgrade is under way, on a and b", "skipped"},
		{clusterAt("1.34.3", "1.34.3", "1.33.4"), "1.34.3", "", "", "upgrade", "skipped"},
		{clusterAt("1.33.4", "1.33.4", "1.31.0"), "1.34.0", "", "", "upgrade", "skipped"},
		{clusterAt("1.33.4", "1.33.4", "1.30.9"), "1.34.0", "", "", "refused the kubelet on b would be more than three minors behind the control plane", "skipped"},
		{clusterAt("1.33.4", "1.33.4", "1.34.3"), "1.34.0", "", "", "refused the kubelet on b would be ahead of the control plane", "skipped"},
		{clusterAt("1.33.4-eks-1", "1.33.4+k3s1"), "1.33.4", "", "", "current", "skipped"},
		{mixed, "1.34.1", "", "", "refused v1.34.1 isn't newer than v1.34.3", "skipped"},
		// Someone has upgraded by hand since.
		{aiming(clusterAt("1.34.3", "1.34.3", "1.34.3"), "1.33.4", ""), "1.33.4", "", "", "refused v1.33.4 isn't newer than v1.34.3" + ahead, "skipped"},
		{aiming(clusterAt("1.34.3", "1.34.3"), "1.33.4", ""), "1.35.0", "", "", "upgrade", "skipped"},
	} {
		r := Request{Kubernetes: parse(c.kubernetes), Image: imageVersion(c.image), Force: strings.Contains(c.flags, "force")}
		if strings.Contains(c.flags, "missing") {
			r.NoComponents = "gone"
			r.NoImage = "gone"
		}
		if d := Decide(c.cluster, r); describe(d.Kubernetes) != c.wantKubernetes || describe(d.Image) != c.wantImage {
			t.Errorf("%q %q %s on %+v:\n got %s | %s\nwant %s | %s", c.kubernetes, c.image, c.flags, c.cluster, describe(d.Kubernetes), describe(d.Image), c.wantKubernetes, c.wantImage)
		}
	}
}

func TestAnImageIsFoundByVersionProviderVariantAndRegion(t *testing.T) {
	for written, want := range map[string]string{"2.3.0": "ref/-/stream/stable", "stream/lts/v2.3.0": "ref/-/stream/lts", "ref/main/stream/nightly/v2.3.0": "ref/main/stream/nightly"} {
		if got := imageVersion(written).URL("https://c/"); got != "https://c/"+want+"/v2.3.0/image/info.json" {
			t.Errorf("%s is at %s", written, got)
		}
	}
	const answer = `{"list": [{"csp": "AWS", "attestationVariant": "snp", "region": "eu", "reference": "a"}, {"csp": "AWS", "attestationVariant": "snp", "reference": "b"},
		{"csp": "GCP", "attestationVariant": "snp", "reference": "c"}, {"csp": "GCP", "attestationVariant": "snp", "reference": "d"}, {"csp": "X", "attestationVariant": "snp", "reference": "--force"}]}`
	for wanted, want := range map[ImageEntry]string{
		{"aws", "snp", "eu", ""}: "a <nil>", {"aws", "snp", "us", ""}: "b <nil>", {"aws", "tdx", "eu", ""}: "no image for aws tdx eu",
		{"gcp", "snp", "", ""}: "several images", {"x", "snp", "", ""}: "is not an image's reference",
	} {
		if got := fmt.Sprintln(ChooseImage([]byte(answer), wanted)); !strings.Contains(got, want) {
			t.Errorf("%v: got %s, want %s", wanted, got, want)
		}
	}
}

func FuzzAnImagesVersionReadsBackAndStaysInItsCatalogue(f *testing.F) {
	for _, seed := range []string{"v2.3.0", "stream/s/v1.0.0-pre.1", "ref/../stream/s/v1.0.0", "ref/r/v1.0.0", "v1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var v ImageVersion
		if v.UnmarshalText([]byte(text)) == nil && (imageVersion(v.String()) != v || strings.Contains(v.URL(""), "/../") || strings.ContainsAny(v.URL(""), "?# ")) {
			t.Errorf("%q is %v, at %s", text, v, v.URL(""))
		}
	})
}

func TestComponentsAreNamedForTheirWholeContent(t *testing.T) {
	v := parse("1.34.3")
	kubelet := Component{URL: "https://a/kubelet", Hash: "sha256:0123456789012345678901234567890123456789012345678901234567890123", InstallPath: "/usr/bin/kubelet"}
	name, data := EncodeComponents(v, []Component{kubelet})
	if got, err := DecodeComponents(name, data, v); err != nil || got[0] != kubelet {
		t.Errorf("got %v, %v", got, err)
	}
	_, otherVersion := DecodeComponents(name, data, parse("1.34.4"))
	kubelet.Extract = true
	other, changed := EncodeComponents(v, []Component{kubelet})
	if _, forged := DecodeComponents(name, changed, v); other == name || forged == nil || otherVersion == nil {
		t.Errorf("got %s, %v and %v", other, forged, otherVersion)
	}
}
