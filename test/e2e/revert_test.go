//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// noTimerLeft succeeds on a node whose last release has come to rest.
const noTimerLeft = `! systemctl -q is-active outfit-revert && test -z "$(find /etc/systemd /var/lib/outfit -name 'outfit-revert*' -o -name timer)"`

// heldStep goes on once the test has made /go.
const heldStep = `{id: held, type: run, command: "touch /started; until [ -e /go ]; do sleep 0.1; done"}`

// applyInBackground returns a function that waits for the result.
func (p *project) applyInBackground(ctx context.Context) func() clitest.Result {
	cmd := exec.CommandContext(ctx, p.program, "-C", p.folder, "apply", "--yes")
	ended := make(chan clitest.Result, 1)
	go func() { ended <- clitest.Run(p.t, cmd) }()
	return func() clitest.Result { return <-ended }
}

// impatient has ssh give up on a silent node soon.
func (p *project) impatient() {
	p.write("ssh_config", "ServerAliveInterval 2\nInclude "+sshConfig+"\n")
	p.edit("outfit.yaml", sshConfig, "ssh_config")
}

func TestAChangeThatRefusesNewLoginsIsRevertedOverTheOldConnection(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newProject(t)
	p.only(h, "sshd")
	p.module("sshd", `install:
  - {id: config, type: file, path: /etc/ssh/sshd_config.d/x.conf, content: "DenyUsers guest\n"}
  - {id: ssh, type: service, name: ssh, restart_on: [config]}`)
	p.apply().Exits(0)
	p.edit("modules/sshd/module.yaml", "guest", "root")
	p.outfit("apply", "--yes", "--on-failure", "stop").Exits(1).Says("after the change it takes no new connection", "Permission denied",
		"Release 2 is reverted", "restored to release 1")
	h.expect("cat /etc/ssh/sshd_config.d/x.conf", "DenyUsers guest")
	h.run(noTimerLeft)
	p.outfit("status", "--check").Exits(0)
}

func TestTheMachinesOwnServiceIsRestartedWithoutWhatIsTakenBack(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newProject(t)
	p.only(h, "sshd")
	const module = `install:
  - {id: config, type: file, path: /etc/ssh/sshd_config.d/x.conf, content: "%s\n"}
  - {id: ssh, type: service, name: ssh, restart_on: [config]}`
	for _, wrong := range []string{"DenyUsers root", "NoSuchKeyword yes"} {
		p.module("sshd", fmt.Sprintf(module, wrong))
		p.apply().Exits(1).Says("is reverted")
		clitest.Execute(t, "ssh", "-F", sshConfig, h.name, "test ! -e /etc/ssh/sshd_config.d/x.conf").Exits(0)
	}

	t.Log("the same goes for a module that is removed")
	p.module("sshd", fmt.Sprintf(module, "DenyUsers guest"))
	p.apply().Exits(0)
	clitest.Execute(t, "ssh", "-F", sshConfig, "guest@"+h.name, "true").Exits(255)
	p.only(h, "")
	p.apply().Exits(0).Says("is restarted without what it followed")
	clitest.Execute(t, "ssh", "-F", sshConfig, "guest@"+h.name, "true").Exits(0)
}

func TestAModuleThatLocksSSHOutUndoesItself(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*host){
		"left-alone": func(*host) {},
		"rebooted":   func(h *host) { h.run("sync"); h.reboot() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, "none")
			p := newQuickProject(t)
			p.only(h, "wall")
			p.impatient()
			p.module("wall", `install:
  - {id: rules, type: file, path: /etc/nftables.conf, content: "flush ruleset\ntable inet wall { chain in { type filter hook input priority 0; tcp dport 23 drop; }; }\n"}
  - {id: wall, type: service, name: nftables, restart_on: [rules]}`)
			p.apply().Exits(0)
			p.edit("modules/wall/module.yaml", "23", "22")
			result := p.applyInBackground(t.Context())
			h.await("nft list ruleset | grep -q 'dport 22'")
			// Otherwise Outfit, which is still trying, would get in once the timer has reverted the node.
			p.edit("ssh_config", "ServerAliveInterval", "ProxyCommand false\nServerAliveInterval")
			meanwhile(h)
			result().Exits(1).Says("one: unknown; it had reported", "it reverts by itself within a minute")
			p.edit("ssh_config", "ProxyCommand false\n", "")
			h.await(noTimerLeft)
			h.run("grep -q 23 /etc/nftables.conf; nft list ruleset | grep -q 'dport 23'; ! pgrep -f '/var/lib/outfit/[a]gent/'")
			h.run("journalctl -u outfit-revert | grep -q 'nothing was heard from Outfit for 10s'")
			p.outfit("status", "--check").Exits(0).Says("release 1", "it reverted release 2 by itself")

			p.edit("modules/wall/module.yaml", "22", "24")
			p.apply().Exits(0).Says("as release 3")
			p.outfit("history").Exits(0).Says("reverted")
			p.settled()
		})
	}
}

func TestAStepThatOutlastsTheTimerIsNotReverted(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newQuickProject(t)
	p.only(h, "app")
	p.module("app", "install: [{id: slow, type: run, command: 'systemctl is-active outfit-revert && sleep 14'}]")
	p.apply().Exits(0)
	h.run(noTimerLeft)
	p.settled()
}

func TestAFailedCheckOnTheLastNodeReturnsEveryNode(t *testing.T) {
	t.Parallel()
	hosts := []*host{boot(t, "docker"), boot(t, "podman"), boot(t, "docker")}
	p := newProject(t)
	var nodes []string
	for i, h := range hosts {
		nodes = append(nodes, fmt.Sprintf("n%d: {ssh: %s, modules: [web]}", i+1, h.name))
	}
	p.nodes(nodes...)
	p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("www/index.html=first")))
	p.module("web", boxImages+`install: [{id: server, type: container, image: box, command: [httpd, -f, -h, /www], ports: ["8080:80"], stop_timeout: 0, ready: {tcp: "127.0.0.1:8080"}}]
health_checks: [{command: "! grep -x $(curl -s 127.0.0.1:8080) /unfit", retries: 0, failure_threshold: 1}]`)
	p.apply().Exits(0)

	hosts[2].run("echo second > /unfit")
	p.box(v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("www/index.html=second")))
	p.outfit("lock", "--update").Exits(0)
	p.outfit("apply", "--yes", "--batch", "1").Exits(1).Says("node n3: check web.probe:health-1", "second", "Release 2 is reverted",
		"n1: reverted after 2 of 2 changes, and restored to release 1", "n2: reverted after 2 of 2", "n3: reverted after change 2 of 2 failed", "every node is back at its last release")
	for _, h := range hosts {
		h.expect("curl -s 127.0.0.1:8080; echo; $engine ps -aq | wc -l", "first\n1")
		h.run(noTimerLeft)
	}
	p.outfit("status", "--check").Exits(0)

	hosts[2].run("rm /unfit")
	p.apply().Exits(0).Says("sending 3 of 4 blobs") // the failed release left none, and the base is there
	for _, h := range hosts {
		h.expect("curl -s 127.0.0.1:8080; echo; $engine images -q | wc -l", "second\n1")
	}
}

func TestAConnectionThatIsCutIsRevertedOverANewOne(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	h.run("echo theirs > /etc/marker")
	p := newProject(t)
	p.only(h, "app")
	p.module("app", "install: [{id: marker, type: file, path: /etc/marker, content: here}, "+heldStep+"]")
	result := p.applyInBackground(t.Context())
	h.await("test -e /started")
	h.run("pkill -KILL -f '^sshd: root@'")
	result().Exits(1).Says("the connection to the agent ended", "Release 1 is reverted")
	h.expect("cat /etc/marker; ! pgrep -f '[t]ouch /started'", "theirs")
	h.run(noTimerLeft + "; touch /go")
	p.apply().Exits(0)
	p.settled()
}

func TestADiskThatFillsHalfwayIsReverted(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	h.run("mkdir -p /var/lib/outfit /srv/app; mount -t tmpfs -o size=40m tmpfs /mnt; mkdir -m 700 /mnt/outfit /mnt/app; mount --bind /mnt/outfit /var/lib/outfit; mount --bind /mnt/app /srv/app")
	p := newProject(t)
	p.only(h, "app")
	const module = `install:
  - {id: early, type: file, path: /srv/app/early, content: %[1]s}
  - {id: work, type: run, command: %[2]q}
  - {id: late, type: file, path: /srv/app/late, content: %[1]s}`
	p.module("app", fmt.Sprintf(module, "one", "true"))
	p.apply().Exits(0)
	p.module("app", fmt.Sprintf(module, "two", "cat /dev/zero > /srv/app/hog || true"))
	p.apply().Exits(1).Says("no space left on device", "Release 2 is reverted")
	h.expect("cat /srv/app/early /srv/app/late; ls -A /srv/app", "oneoneearly\nhog\nlate")
	p.outfit("status", "--check").Exits(4).Says("is full").Lacks("file app.")

	h.run("rm /srv/app/hog")
	p.module("app", fmt.Sprintf(module, "two", "true"))
	p.apply().Exits(0)
	p.settled()
}

func TestOfTwoAppliesThatRaceOneWinsAndTheOtherMintsNothing(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	mine, theirs := newProject(t), &project{t, t.TempDir(), built(t, buildUnwatchedOutfit)}
	mine.only(h, "app")
	mine.module("app", "own_secrets: {key: {path: /etc/key}}\ninstall: ["+heldStep+"]")
	imagetest.Check(os.CopyFS(theirs.folder, os.DirFS(mine.folder)))
	result := mine.applyInBackground(t.Context())
	h.await("test -e /started")
	key := h.run("cat /etc/key")
	theirs.apply().Exits(1).Says("this checkout is behind")
	h.run("touch /go")
	result().Exits(0)
	if _, err := os.Stat(theirs.folder + "/outfit.state"); err == nil {
		t.Error("the loser wrote a state")
	}

	t.Log("the loser takes the winner's state from the node")
	theirs.apply().Exits(1).Says("outfit state recover")
	theirs.outfit("state", "recover").Exits(0)
	theirs.settled()

	t.Log("two that start at once from the same state never interleave")
	for name, p := range map[string]*project{"mine": mine, "theirs": theirs} {
		p.module("app", fmt.Sprintf(`own_secrets: {key: {path: /etc/key}}
install: [{id: a, type: run, command: "echo %[1]s >> /order; sleep 2"}, {id: b, type: run, command: "echo %[1]s >> /order"}]`, name))
	}
	first, second := mine.applyInBackground(t.Context()), theirs.applyInBackground(t.Context())
	if a, b := first(), second(); a.Code+b.Code != 1 {
		t.Errorf("one should have won:\n%s\n%s", a, b)
	}
	h.expect("wc -l < /order; uniq /order | wc -l; cat /etc/key", "2\n1\n"+key)
}
