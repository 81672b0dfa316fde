//go:build e2e

package e2e

import (
	"path/filepath"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
)

const siteModule = boxImages + `
settings: {motto: 'a b; "c" $HOME 100% \n'}
install:
  - {id: account, type: run, command: id site || useradd --system site}
  - {id: home, type: directory, path: /srv/site, owner: site, group: site, mode: "2750"}
  - {id: page, type: file, path: /srv/site/index.html, content: "served from ${node:address}", owner: site, mode: "0400"}
  - {id: issue, type: file, path: /etc/issue, content: "managed\n"}
  - {id: server, type: extract, image: box, src: /bin/httpd, path: /opt/site/busybox}
  - {id: current, type: link, path: /opt/site/httpd, target: busybox}
  - {id: whoami, type: run, user: site, env: {NAME: "${node:name}"}, command: 'echo $(id -un) $NAME $PWD > /srv/site/who'}
  - id: web
    type: service
    name: site
    unit: |
      [Service]
      User=site
      Environment=MOTTO=${setting:motto}
      ExecStartPre=/bin/sh -c 'printf "%%s|%%s" "$$0" "$$MOTTO" > /srv/site/motto' ${setting:motto}
      ExecStart=/opt/site/httpd -f -p 8081 -h /srv/site
    ready: {command: curl -fs http://127.0.0.1:8081/}
    restart_on: [page]
  - {id: ssh, type: service, name: ssh}
`

func TestFilesAndServicesComeAndGoThroughSudo(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	h.run("chmod 640 /etc/issue; chown guest /etc/issue")
	const describeIssue, invocation = "stat -c '%a %U' /etc/issue; cat /etc/issue", "systemctl show -p InvocationID "
	original, sshd := h.run(describeIssue), h.run(invocation+"ssh")
	p := newProject(t)
	p.box(v1.ImageConfig{})
	p.module("site", siteModule)
	p.nodes("one: {ssh: 'ssh://admin@" + h.name + ":22', modules: [site]}")
	p.apply().Exits(0)
	p.settled()
	h.expect("curl -s http://127.0.0.1:8081/", "served from "+h.address)
	h.expect("cat /srv/site/who; stat -c '%a %U:%G' /srv/site /srv/site/index.html /opt/site", "site one /\n2750 site:site\n400 site:root\n755 root:root")
	h.expect("cat /srv/site/motto", `a b; "c" $HOME 100% \n|a b; "c" $HOME 100% \n`)

	t.Log("a unit with no [Install] still starts at boot")
	h.expect(invocation+"ssh", sshd)
	h.reboot()
	h.await("curl -fs http://127.0.0.1:8081/")

	t.Log("drift is repaired, and restarts what follows it")
	started := h.run(invocation + "site")
	h.run("chown root /srv/site/index.html; echo x >> /opt/site/busybox.new; mv /opt/site/busybox.new /opt/site/busybox")
	p.outfit("status", "--check").Exits(4).Says("its owner is 0", "/opt/site/busybox: its content differs", "its check fails")
	p.apply().Exits(0).Says("repaired file site.page", "repaired extract site.server", "restarted service site.web")
	if h.run(invocation+"site") == started {
		t.Error("the service was not restarted")
	}
	h.run("systemctl disable --now site")
	p.apply().Exits(0).Says("it is not running", "it is not enabled")
	p.settled()

	t.Log("a unit that fails shows its log")
	p.edit("modules/site/module.yaml", "-h /srv/site", "-h /nowhere")
	p.apply().Exits(1).Says("service site.web: it didn't become ready", "/nowhere")

	t.Log("when the module goes, what was there before is back, and sshd still runs")
	sshd = h.run(invocation + "ssh")
	p.nodes("one: {ssh: admin@" + h.name + "}")
	p.apply().Exits(0)
	h.expect(describeIssue, original)
	h.expect(invocation+"ssh; systemctl is-enabled ssh", sshd+"\nenabled")
	h.expect("ls /opt /srv/site; find /etc/systemd -name 'site*'; systemctl list-units --all --no-legend 'site*'", "/opt:\n\n/srv/site:\nmotto\nwho")
}

func TestALinkThatAUserPlantsIsNotFollowed(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	h.run("su guest -c 'ln -s /etc/sudoers.d ~/conf; ln -s /etc/shadow ~/notes'")
	shadow := h.run("stat -c '%a %U' /etc/shadow; sha256sum /etc/shadow")
	p := newProject(t)
	p.only(h, "app")
	p.module("app", "install: [{id: a, type: file, path: /home/guest/conf/app, content: x, owner: guest}]")
	p.apply().Exits(1).Says("belongs to user", "isn't followed")
	p.module("app", "install: [{id: a, type: file, path: /home/guest/notes, content: x, owner: guest}]")
	p.apply().Exits(0).Lacks("root:")
	h.expect("stat -c '%a %U' /etc/shadow; sha256sum /etc/shadow; test ! -e /etc/sudoers.d/app", shadow)
}

func TestALocalNodeWithNoRootIsTheWholeMachine(t *testing.T) {
	t.Parallel()
	h := boot(t, "none")
	p := newProject(t)
	p.write("outfit.yaml", "outfit: 1\nname: here\nnodes: {me: {local: true, modules: [app]}}")
	p.module("app", "install: [{id: a, type: file, path: /etc/app.conf, content: '${node:address}[${node:root}]'}, {id: b, type: service, name: ssh}]")
	clitest.Execute(t, "scp", "-F", sshConfig, "-r", builtOutfit, p.folder, h.name+":/srv/").Exits(0)
	h.run("cd /srv; mv " + filepath.Base(p.folder) + " project; chmod -R a+rwX project")

	h.try("su guest -c '/srv/outfit -C /srv/project apply --yes'").Exits(1).Says("Outfit needs root there")
	h.run("rm -r /srv/project/.outfit") // which is private to the user who made it
	h.try("su admin -c '/srv/outfit -C /srv/project apply --yes'").Exits(0)
	h.expect("cat /etc/app.conf; stat -c ' %U' /etc/app.conf", "127.0.0.1[] root")
	h.try("rm /etc/app.conf; /srv/outfit -C /srv/project apply --yes").Exits(0).Says("repaired file app.a")
}
