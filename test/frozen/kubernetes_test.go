package frozen

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

type customResource interface {
	v1alpha1.MirroredImage | v1alpha1.NodeVersion
}

// halfway is a node in the middle of an upgrade, which its annotations alone tell of.
var halfway = upgrade.Node{Name: "worker", Cordoned: true, Image: "registry.example/os:2.2.0", ImageVersion: "v2.2.0", Mark: upgrade.Mark{
	Phase: upgrade.Upgrading, Since: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), Target: "made up", Cordoned: true, Job: "outfit-upgrading-worker",
	Reason: "made up", Kubernetes: "v1.34.3", Image: "registry.example/os:2.3.0", ImageVersion: "v2.3.0",
}}

var (
	componentsVersion = version.MustParse("1.34.3")
	components        = []upgrade.Component{
		{URL: "https://downloads.example/node.tgz", Hash: digest.FromString("made up"), InstallPath: "/usr/bin", Extract: true, Architecture: "arm64"},
	}
)

func (s *site) encodeUpgrade() {
	var node corev1.Node
	var listing corev1.ConfigMap
	node.Name = halfway.Name
	kube.SetNode(&node, halfway)
	listing.Name, listing.Data = upgrade.EncodeComponents(componentsVersion, components)
	s.write("kubernetes/node.json", encode(node))
	s.write("kubernetes/components.json", encode(listing))
}

func TestAnUpgradeUnderWayIsReadFromItsNodeAndConfigMap(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *site) {
		node, listing := decode[corev1.Node](s.read("kubernetes/node.json")), decode[corev1.ConfigMap](s.read("kubernetes/components.json"))
		if got := kube.NodeOf(&node); got != halfway {
			t.Errorf("the node is read as %+v", got)
		}
		if got, err := upgrade.DecodeComponents(listing.Name, listing.Data, componentsVersion); err != nil || !slices.Equal(got, components) {
			t.Errorf("the components are read as %+v: %v", got, err)
		}
	})
}

func TestCustomResourcesDecodeStrictlyAndLoseNothing(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		roundTrip[v1alpha1.MirroredImage](s, "kubernetes/mirroredimage.json")
		roundTrip[v1alpha1.NodeVersion](s, "kubernetes/nodeversion.json")
	})
}

func roundTrip[T customResource](s *site, name string) {
	s.t.Helper()
	var resource T
	decoder := json.NewDecoder(strings.NewReader(s.read(name)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&resource); err != nil {
		s.t.Fatalf("%s: %v", name, err)
	}
	s.keepsValues(name, string(imagetest.Must(json.Marshal(resource))))
}
