//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// project is a project's folder, with advisories that cover Debian 12 and match nothing.
type project struct {
	t       *testing.T
	folder  string
	program string
}

func newProject(t *testing.T) *project {
	p := &project{t, t.TempDir(), built(t, buildUnwatchedOutfit)}
	p.write("advisories/unrelated.json", string(imagetest.Advisory("SAMPLE-0000", "Debian:12", "not-installed", "1", "high")))
	return p
}

func (p *project) write(name, content string) {
	imagetest.WriteFile(filepath.Join(p.folder, name), []byte(content))
}

// nodes writes outfit.yaml with these entries under nodes.
func (p *project) nodes(entries ...string) {
	p.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\nssh_config: %s\ngate: {advisories: [advisories]}\nnodes:\n  %s\n",
		sshConfig, strings.Join(entries, "\n  ")))
}

// only makes the host the project's one node, with these modules.
func (p *project) only(h *host, modules string) {
	p.nodes(fmt.Sprintf("one: {ssh: %s, modules: [%s]}", h.name, modules))
}

func (p *project) module(name, rest string) {
	p.write("modules/"+name+"/module.yaml", fmt.Sprintf("name: %s\nversion: 1.0.0\n%s", name, rest))
}

func (p *project) edit(name, old, replacement string) {
	p.t.Helper()
	content := string(imagetest.Must(os.ReadFile(filepath.Join(p.folder, name))))
	if !strings.Contains(content, old) {
		p.t.Fatalf("%s lacks %q", name, old)
	}
	p.write(name, strings.ReplaceAll(content, old, replacement))
}

func (p *project) outfit(args ...string) clitest.Result {
	p.t.Helper()
	r := clitest.Execute(p.t, p.program, append([]string{"-C", p.folder}, args...)...)
	if os.Getenv("E2E_SHOW") != "" {
		p.t.Logf("$ outfit %s\n%s%s", strings.Join(args, " "), r.Stdout, r.Stderr)
	}
	return r
}

func (p *project) setSecret(name, value string) {
	p.t.Helper()
	set := exec.CommandContext(p.t.Context(), p.program, "-C", p.folder, "secret", "set", name)
	set.Stdin = strings.NewReader(value + "\n")
	clitest.Run(p.t, set).Exits(0)
}

func (p *project) apply() clitest.Result {
	p.t.Helper()
	return p.outfit("apply", "--yes")
}

// settled checks that there is nothing left to do and nothing wrong.
func (p *project) settled() {
	p.t.Helper()
	p.apply().Exits(0).Says("Nothing to do.").Lacks("sending")
	p.outfit("status", "--check").Exits(0)
}

// busybox is a layer with the hosts' own static BusyBox, listed as a Debian package.
func busybox() imagetest.Layer {
	program := imagetest.Must(os.ReadFile(busyboxPath))
	entries := append(imagetest.Debian("busybox-static 1:1.35.0-4"), "bin/", "tmp/", "bin/busybox="+string(program))
	for applet := range strings.FieldsSeq("sh sleep cat echo httpd wget id touch grep test true false") {
		entries = append(entries, "bin/"+applet+"->busybox")
	}
	return imagetest.Gzip(imagetest.Tar(entries...))
}

// box writes the layout ./box:1, of BusyBox and further layers.
func (p *project) box(config v1.ImageConfig, more ...imagetest.Layer) {
	layout := imagetest.Layout(filepath.Join(p.folder, "box"))
	config.Env = append(config.Env, "PATH=/bin")
	layout.Tag("1", layout.Image(runtime.GOARCH, config, append([]imagetest.Layer{busybox()}, more...)...))
}

const boxImages = "images: {box: \"oci:../../box:1\"}\n"
