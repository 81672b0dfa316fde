//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// dist is what `make dist` wrote, but for its extension.
var dist = imagetest.Must(filepath.Abs("../../bin/dist/outfit_" + version.Outfit + "_linux_" + runtime.GOARCH))

func shellIn(t *testing.T, folder, script string, args ...string) clitest.Result {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = folder
	return clitest.Run(t, cmd)
}

func TestTheDebInstallsAndDoesTheMainJob(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	clitest.Execute(t, "scp", "-F", sshConfig, dist+".deb", h.name+":/srv/outfit.deb").Exits(0)
	h.run("dpkg -i /srv/outfit.deb")
	h.try("outfit version").Exits(0).Says("outfit "+version.Outfit, "linux/amd64 and linux/arm64")

	// With no root, the node is the whole machine, and gets the agent.
	h.try(`su admin -c 'cd; outfit init --example -C quick && cd quick && sed -i "/root: /d" outfit.yaml && outfit apply --yes'`).Exits(0)
	h.expect("cat /greeting.txt", "Hello from here!")
	h.run("test $(stat -c %s /var/lib/outfit/agent/*) -lt $(($(stat -c %s /usr/bin/outfit) / 2))")

	h.expect(`cd /home/admin/quick; bash -c '
		. /usr/share/bash-completion/completions/outfit
		_get_comp_words_by_ref() { cur=h words=(outfit plan h) cword=2; }
		__start_outfit; echo "${COMPREPLY[@]}"'`, "here")
	h.run("dpkg --purge outfit; test ! -e /usr/bin/outfit")
}

func TestTheArchiveAndTheRPMHoldTheSameProgramAndMatchTheirChecksums(t *testing.T) {
	t.Parallel()
	name := filepath.Base(dist)
	shellIn(t, filepath.Dir(dist), "sha256sum --check --strict SHA256SUMS").Exits(0).Says(name+".tar.gz: OK", name+".deb: OK", name+".rpm: OK")
	shellIn(t, t.TempDir(), `tar -xf "$1.tar.gz" --strip-components=1; rpm2archive - <"$1.rpm" | tar -xz
		cmp outfit usr/bin/outfit; usr/bin/outfit version; rpm -qp "$1.rpm"; cat THIRD-PARTY LICENSE manual/docs/getting-started.md manual/examples/ci/outfit.yml`, dist).
		Exits(0).Says("linux/amd64 and linux/arm64", "outfit-"+version.Outfit+"-1.", "==== filippo.io/age: LICENSE")
}

func TestGoInstallFromACloneDoesTheMainJob(t *testing.T) {
	t.Parallel()
	h, folder := boot(t, "none"), t.TempDir()
	shellIn(t, folder, `git clone --quiet --depth 1 "file://$1" clone; cd clone
		CGO_ENABLED=0 GOBIN=$PWD/../bin go install ./cmd/outfit; cd ..; rm -rf clone`,
		imagetest.Must(filepath.Abs("../.."))).Exits(0)
	p := &project{t, filepath.Join(folder, "quick"), filepath.Join(folder, "bin/outfit")}
	p.outfit("init", "--example").Exits(0)
	p.edit("outfit.yaml", "local: true\n    root: ./node", "ssh: admin@"+h.name)
	p.edit("outfit.yaml", "\nnodes:", "\nssh_config: "+sshConfig+"\nnodes:")
	p.apply().Exits(0).Says("accepted")
	h.expect("cat /greeting.txt", "Hello from here!")
	p.settled()
	if agents := clitest.Decode[struct{ Agents []string }](p.outfit("version", "--json")).Agents; strings.Join(agents, " ") != "linux/"+runtime.GOARCH {
		t.Errorf("it claims agents for %v", agents)
	}
}
