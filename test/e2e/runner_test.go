//go:build e2e

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// realTofu is the version that the lab installs. The other, and both for the other architecture, are scripts.
const realTofu, otherTofu = "1.11.5", "1.10.7"

var runnerArchitectures = []string{"amd64", "arm64"}

// runners is what examples/runner reads from and publishes to.
type runners struct {
	t        *testing.T
	registry *registrytest.Registry
	releases *registrytest.Proxy
}

func newRunners(t *testing.T) runners {
	served, layout := t.TempDir(), imagetest.Layout(t.TempDir())
	r := runners{t, registrytest.Docker(t), registrytest.NewProxy(t, http.FileServer(http.Dir(served)))}
	var bases []v1.Descriptor
	for _, architecture := range runnerArchitectures {
		root := imagetest.Gzip(imagetest.Tar(imagetest.Debian("base-files 12")...))
		if architecture == runtime.GOARCH {
			root = debian(serversRoot)
		}
		bases = append(bases, layout.Image(architecture, v1.ImageConfig{Env: []string{"PATH=/usr/local/bin:/usr/bin"}, Cmd: []string{"bash"}}, root))
		for _, version := range []string{realTofu, otherTofu} {
			program := []byte("#!/bin/sh\necho OpenTofu v" + version + "\n")
			if version == realTofu && architecture == runtime.GOARCH {
				program = imagetest.Must(os.ReadFile(imagetest.Must(exec.LookPath("tofu"))))
			}
			imagetest.WriteFile(filepath.Join(served, fmt.Sprintf("v%s/tofu_%[1]s_linux_%s.zip", version, architecture)), zipped("tofu", program))
		}
	}
	r.registry.Push(layout, layout.Index(bases...), "debian", "12-slim")
	return r
}

func zipped(name string, program []byte) []byte {
	var out bytes.Buffer
	archive, header := zip.NewWriter(&out), &zip.FileHeader{Name: name}
	header.SetMode(0o755)
	imagetest.Must(imagetest.Must(archive.CreateHeader(header)).Write(program))
	imagetest.Check(archive.Close())
	return out.Bytes()
}

// checkout copies the example, points it at the lab, and builds its program.
func (r runners) checkout() *project {
	p := newProject(r.t)
	imagetest.Check(os.CopyFS(p.folder, os.DirFS("../../examples/runner")))
	p.write("advisories/go.json", string(imagetest.Advisory("SAMPLE-0001", "Go", "example.com/not-used", "1.0.0", "high")))
	p.edit("outfit.yaml", "\nimages:", "\ngate: {advisories: [advisories]}\nimages:")
	p.edit("outfit.yaml", "docker.io/library", r.registry.Host)
	p.edit("outfit.yaml", "registry.example.com", r.registry.Host)
	p.edit("outfit.yaml", "https://github.com/opentofu/opentofu/releases/download", "http://"+r.releases.Host)
	clitest.Execute(r.t, filepath.Join(p.folder, "build.sh")).Exits(0)
	return p
}

func digestsOf(r clitest.Result) map[string]digest.Digest {
	digests := map[string]digest.Digest{}
	for _, i := range clitest.Decode[struct {
		Images []struct {
			Name   string
			Digest digest.Digest
		}
	}](r.Exits(0).Verdicts("accepted", "accepted", "accepted")).Images {
		digests[i.Name] = i.Digest
	}
	return digests
}

// layers returns those of each published runner, as crane reads them.
func (r runners) layers() (all [][]v1.Descriptor) {
	for _, version := range []string{realTofu, otherTofu} {
		for _, architecture := range runnerArchitectures {
			var manifest v1.Manifest
			text := clitest.Execute(r.t, "crane", "manifest", "--platform", "linux/"+architecture, r.registry.Host+"/runner:tofu-"+version).Exits(0).Stdout
			imagetest.Check(json.Unmarshal([]byte(text), &manifest))
			all = append(all, manifest.Layers)
		}
	}
	return all
}

func TestTheRunnerExample(t *testing.T) {
	t.Parallel()
	r := newRunners(t)
	p := r.checkout()
	first := digestsOf(p.outfit("mirror", "--publish", "--json"))
	if downloads := r.releases.Take(); len(downloads) != 4 {
		t.Errorf("the downloads are %v", downloads)
	}
	p.outfit("why", "runner:tofu-"+realTofu+":/usr/local/bin/terraform").Exits(0).Says("is a link to tofu", "tofu_"+realTofu+"_linux_arm64.zip@sha256:")

	t.Log("crane and skopeo accept what is published")
	for name, id := range first {
		reference := r.registry.Host + "/" + strings.Replace(name, "runner-bin", "runner-bin:0.16.0", 1)
		clitest.Execute(t, "crane", "validate", "--remote", reference).Exits(0).Says("PASS")
		clitest.Execute(t, "skopeo", "inspect", "--tls-verify=false", "--format={{.Digest}}", "docker://"+reference).Exits(0).Says(id.String())
		clitest.Execute(t, "skopeo", "copy", "--all", "--preserve-digests", "--src-tls-verify=false", "docker://"+reference, "oci:"+t.TempDir()).Exits(0)
	}

	t.Log("on each engine, the tool is the version in the tag")
	project := string(imagetest.Must(os.ReadFile(filepath.Join(p.folder, "outfit.yaml"))))
	hosts := []*host{boot(t, "docker"), boot(t, "podman")}
	p.write("outfit.yaml", project+fmt.Sprintf("ssh_config: %s\nevery_node: [ci]\nnodes: {a: {ssh: %s}, b: {ssh: %s}}\n", sshConfig, hosts[0].name, hosts[1].name))
	p.module("ci", fmt.Sprintf(`images: {real: "project:runner:tofu-%s", other: "project:runner:tofu-%s"}
install:
  - {id: real, type: container, image: real, entrypoint: [sleep, infinity], init: true}
  - {id: other, type: container, image: other, entrypoint: [sleep, infinity], init: true}
`, realTofu, otherTofu))
	p.apply().Exits(0)
	for _, h := range hosts {
		for id, version := range map[string]string{"real": realTofu, "other": otherTofu} {
			run := "$engine run --rm --network none $($engine inspect --format '{{.Image}}' $($engine ps -q --filter name=" + id + ")) "
			h.try(run+"version").Exits(0).Says("runner 0.16.0, as user 65532\n", "OpenTofu v"+version+"\n")
		}
		h.expect(`$engine exec $($engine ps -q --filter name=real) sh -c 'terraform version | head -1; id -u; stat -c "%a %F" /tmp /bin /usr/local/bin/tofu'`,
			"OpenTofu v"+realTofu+"\n65532\n1777 directory\n777 symbolic link\n755 regular file")
	}

	t.Log("another folder, later, gives the same digests")
	p = r.checkout()
	if again := digestsOf(p.outfit("mirror", "--json")); !maps.Equal(first, again) {
		t.Errorf("the digests were %v, and are %v", first, again)
	}

	t.Log("a new runner replaces one layer in each image")
	before := r.layers()
	p.edit("outfit.yaml", "tag: 0.16.0", "tag: 0.17.0")
	clitest.Execute(t, filepath.Join(p.folder, "build.sh")).Exits(0)
	r.registry.Take()
	r.releases.Take()
	p.outfit("mirror", "--publish", "--locked").Exits(0)
	requests := r.registry.Take()
	for n, layers := range r.layers() {
		for at, layer := range layers {
			isRunner, uploads := at == 2, len(requests.Matching("^PUT .*digest=.*"+layer.Digest.Encoded()))
			if isRunner == (layer.Digest == before[n][at].Digest) || isRunner != (uploads == 1) || uploads > 1 {
				t.Errorf("layer %d of image %d was %s, is %s, and was uploaded %d times", at, n, before[n][at].Digest, layer.Digest, uploads)
			}
		}
	}
	// The runner's layers for two platforms, in two places; a configuration and an SBOM for each of six platforms; and three provenances.
	if uploads := requests.Matching("^PUT .*/blobs/"); len(uploads) != 2*2+2*6+3 || len(slices.Concat(r.releases.Take(), requests.Matching("^GET /v2/debian/"))) > 0 {
		t.Errorf("the requests were:\n%s", requests)
	}
}
