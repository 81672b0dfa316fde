package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func projectWithBlock() *project.Project {
	block := spec.Cluster{Source: &yamldoc.Node{}, Budget: 2, Components: make(spec.Components, 1), Attestation: "a.json"}
	block.Image.Reference = "registry.example.com/os:1"
	imagetest.Check(block.Kubernetes.UnmarshalText([]byte("1.33.0")))
	imagetest.Check(block.Image.Version.UnmarshalText([]byte("v1.0.0")))
	return &project.Project{Spec: &spec.Project{Cluster: block}}
}

func TestFlagsOverrideTheProjectsBlock(t *testing.T) {
	const releases = "https://releases.example.com"
	for want, flags := range map[string]UpgradeFlags{
		"1.33.0 with 1, registry.example.com/os:1, a.json, budget 2": {},
		"1.33.0 with 1, registry.example.com/os:1, a.json, budget 5": {Budget: 5},
		"1.34.0 with 0, registry.example.com/os:1, a.json, budget 2": {Kubernetes: "1.34.0", Releases: releases},
		"1.33.0 with 1, registry.example.com/os:2, a.json, budget 2": {Image: "v2.0.0", Reference: "registry.example.com/os:2"},
		"1.33.0 with 1, , , budget 2":                                {SkipImage: true},
	} {
		target := imagetest.Must(flags.Target(projectWithBlock(), nil))
		got := fmt.Sprintf("%s with %d, %s, %s, budget %d",
			target.Kubernetes, len(target.Components), target.Image.Reference, target.Attestation, target.Budget)
		if got != want {
			t.Errorf("%+v: got %s, want %s", flags, got, want)
		}
	}
}

func TestFlagsThatContradictTheBlockAreRefused(t *testing.T) {
	for says, flags := range map[string]UpgradeFlags{
		"cluster.components are those of v1.33.0":   {Kubernetes: "1.34.0"},
		"cluster.image.reference is that of v1.0.0": {Image: "v2.0.0"},
		"either --components or --releases":         {Components: "c.yaml", Releases: "https://releases.example.com"},
		"so it takes no catalogue":                  {Provider: "aws"},
		"--kubernetes: ":                            {Kubernetes: "latest"},
	} {
		_, err := flags.Target(projectWithBlock(), nil)
		if err == nil || fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), says) {
			t.Errorf("%+v: got %v, want %q", flags, err, says)
		}
	}
	_, err := UpgradeFlags{Force: true}.Target(&project.Project{Spec: &spec.Project{}}, nil)
	if err == nil || !strings.Contains(err.Error(), "there is no target") {
		t.Errorf("with no block and no version, got %v", err)
	}
}
