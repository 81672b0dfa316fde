//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const markerModule = "install: [{id: marker, type: file, path: /etc/marker, content: here}]"

func TestTheAgentIsSentOnceAndCheckedByHash(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	h.run("sed -i '1i echo Welcome; printf no-newline' /root/.bashrc")
	p := newProject(t)
	p.module("app", markerModule)
	p.only(h, "app")
	p.outfit("status").Exits(0).Says("one: not-applied")
	h.run("test ! -e /var/lib/outfit")
	p.apply().Exits(0).Says("sending the agent")
	p.settled()

	h.run("for agent in /var/lib/outfit/agent/*; do printf '#!/bin/sh\ntouch /tampered\n' > $agent; done")
	p.apply().Exits(0).Says("sending the agent")
	h.run("test ! -e /tampered")

	t.Log("with no agent beside it, outfit sends itself")
	p.program = filepath.Join(t.TempDir(), "outfit")
	clitest.Execute(t, "cp", builtOutfit, p.program).Exits(0)
	p.apply().Exits(0).Says("sending the agent", "Nothing to do.")
	h.run("test -e /var/lib/outfit/agent/" + clitest.Execute(t, "sha256sum", p.program).Stdout[:64])
}

func TestEveryNodeIsCheckedBeforeAnyIsChanged(t *testing.T) {
	t.Parallel()
	good, other := boot(t, "none"), boot(t, "none")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	layout := imagetest.Layout(filepath.Join(p.folder, "box"))
	layout.Tag("foreign", layout.Image("s390x", v1.ImageConfig{}, busybox()))
	p.module("app", markerModule)
	p.module("boxed", boxImages+"install: [{id: main, type: container, image: box}]")
	p.module("foreign", "images: {box: \"oci:../../box:foreign\"}\ninstall: [{id: a, type: extract, image: box, src: /bin, path: /opt/a}]")
	p.module("hollow", boxImages+"install: [{id: a, type: extract, image: box, src: /nothing, path: /opt/a}]")
	for _, c := range []struct {
		node, says string
		code       int
	}{
		{"{ssh: '10.177.0.1'}", "Connection refused", 1},
		{"{ssh: guest@" + other.name + "}", "let this user run sudo with no password", 1},
		{"{ssh: admin@" + good.name + "}", "are the same machine", 2},
		{"{ssh: " + other.name + ", modules: [boxed]}", "neither Docker nor Podman", 1},
		{"{ssh: " + other.name + ", modules: [foreign]}", "only [linux/s390x]", 1},
		{"{ssh: " + other.name + ", modules: [app, hollow]}", "has no /nothing", 1},
	} {
		p.nodes("good: {ssh: "+good.name+", modules: [app]}", "other: "+c.node)
		p.apply().Exits(c.code).Says(c.says)
		good.run("test ! -e /etc/marker")
		other.run("test ! -e /etc/marker")
	}

	t.Log("an unreachable node is unknown, never healthy")
	p.nodes("good: {ssh: "+good.name+", modules: [app]}", "other: {ssh: '10.177.0.1', modules: [app]}")
	p.outfit("apply", "--yes", "good").Exits(0)
	p.outfit("status").Exits(1).Says("good: ok", "other: unknown")

	t.Log("another project can't take the machine over")
	p.edit("outfit.yaml", "name: lab", "name: rival")
	p.outfit("apply", "--yes", "good").Exits(1).Says(`the project "lab"`)
}

func TestTheUsersOwnSSHSetUpDecides(t *testing.T) {
	t.Parallel()
	jump, h := boot(t, "none"), boot(t, "none")
	h.run(fmt.Sprintf("nft add table inet only; nft add chain inet only in '{type filter hook input priority 0;}'; nft add rule inet only in ip saddr != %s drop", jump.address))
	p := newProject(t)
	p.module("app", markerModule)
	p.only(h, "app")
	p.write("ssh_config", fmt.Sprintf("Host %s\n ProxyJump %s\n RequestTTY force\n RemoteCommand tmux\nHost *\nInclude %s\n", h.name, jump.name, sshConfig))
	p.edit("outfit.yaml", sshConfig, "ssh_config")
	p.apply().Exits(0)

	h.run("rm /etc/marker /etc/ssh/ssh_host_ed25519_key; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key; systemctl restart ssh")
	p.apply().Exits(1).Says("Host key verification failed")
	h.run("test ! -e /etc/marker")
}

func TestWithNoChangeANodeCostsOneConnectionAndOneRequest(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newProject(t)
	p.only(h, "app")
	recorder := t.TempDir()
	wrapper := fmt.Appendf(nil, "#!/bin/bash\n[[ \" $* \" != *' -G '* ]] || exec %[1]s \"$@\"\nexec %[1]s \"$@\" < <(tee %[2]s/sent-$$)\n",
		imagetest.Must(exec.LookPath("ssh")), recorder)
	imagetest.Check(os.WriteFile(recorder+"/ssh", wrapper, 0o700)) //nolint:gosec // it is a program
	for _, files := range []int{1, 300} {
		var install strings.Builder
		for i := range files {
			fmt.Fprintf(&install, "\n  - {id: f%d, type: file, path: /etc/app/%[1]d, content: x}", i)
		}
		p.module("app", "install:"+install.String())
		p.apply().Exits(0)
		const logins = "journalctl --sync; journalctl -u ssh | grep -c Accepted"
		before := imagetest.Must(strconv.Atoi(h.run(logins)))
		clitest.Execute(t, "env", "PATH="+recorder+":"+os.Getenv("PATH"), p.program, "-C", p.folder, "apply").Exits(0).Says("Nothing to do")
		h.expect(logins, strconv.Itoa(before+1))

		record := imagetest.Must(filepath.Glob(recorder + "/sent-*"))[0]
		_, frames, _ := bytes.Cut(imagetest.Must(os.ReadFile(record)), []byte("\n")) // after the agent's hash
		requests := 0
		for sent := bytes.NewReader(frames); sent.Len() > 0; {
			if !imagetest.Must(protocol.Read[protocol.Request](sent)).Heartbeat {
				requests++
			}
		}
		if requests != 1 {
			t.Errorf("%d files took %d requests", files, requests)
		}
		imagetest.Check(os.Remove(record))
	}
}

func TestAnApplyThatIsKilledHoldsNoLockAndIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newProject(t)
	p.module("app", `install:
  - {id: once, type: run, command: echo once >> /count}
  - {id: slow, type: run, command: "touch /started; until [ -e /go ]; do sleep 0.1; done; echo slow >> /count"}`)
	p.only(h, "app")
	ctx, kill := context.WithCancel(t.Context())
	result := p.applyInBackground(ctx)
	h.await("test -e /started")
	p.apply().Exits(1).Says("another apply is running in this project's folder")
	other := &project{t, t.TempDir(), built(t, buildUnwatchedOutfit)}
	imagetest.Check(os.CopyFS(other.folder, os.DirFS(p.folder)))
	other.apply().Exits(1).Says("another apply is running on this node")
	kill()
	result()
	h.await("! pgrep -f '[t]ouch /started' && ! pgrep -f '/var/lib/outfit/[a]gent'")
	p.outfit("status", "--check").Exits(4).Says("app.slow: an apply left it unfinished")
	h.run("touch /go")
	p.apply().Exits(0)
	h.expect("cat /count", "once\nslow")
}

func TestAFullDiskChangesNoResourceAndIsRecoveredFrom(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	h.run("mkdir -p /var/lib/outfit; mount -t tmpfs -o size=1m,mode=700 tmpfs /var/lib/outfit")
	p := newProject(t)
	p.module("app", "install: [{id: marker, type: file, path: /etc/marker, content: here}, {id: big, type: file, path: /opt/big, source: big}]")
	p.write("modules/app/big", string(make([]byte, 40<<20)))
	p.only(h, "app")
	p.apply().Exits(1).Says("No space left on device")
	h.run("mount -o remount,size=30m /var/lib/outfit")
	p.apply().Exits(1).Says("no space left on device", "no resource was changed")
	h.expect("test ! -e /etc/marker; find /var/lib/outfit -type f -size +100k | wc -l", "1")
	h.run("mount -o remount,size=100m /var/lib/outfit")
	p.apply().Exits(0)
	h.expect("stat -c %s /opt/big", fmt.Sprint(imagetest.Must(os.Stat(filepath.Join(p.folder, "modules/app/big"))).Size()))
}
