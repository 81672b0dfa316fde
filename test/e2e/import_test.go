//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// stack's web copies what api got from db, which takes the password and a while to be ready.
const stack = `name: shop
services:
  web:
    image: box:${TAG:-1}
    command: sh -c 'wget -qO /tmp/index.html http://api:3000/ && cat /site/footer /motd >> /tmp/index.html && exec httpd -f -h /tmp'
    ports: [{target: 80, published: "8080"}]
    volumes: ["./site:/site:ro"]
    configs: [motd]
    healthcheck: {test: [CMD, wget, -qO-, "http://127.0.0.1/"]}
    depends_on: {api: {condition: service_healthy}}
  api:
    image: box:1
    user: "1000"
    env_file: api.env
    environment: {DATABASE_URL: "http://shop:${DB_PASSWORD}@db:5000/"}
    secrets: [licence]
    tmpfs: /out:mode=1777
    command: [sh, -c, 'wget -qO /out/index.html "$$DATABASE_URL" && echo "$$GREETING" >> /out/index.html && grep -q . /run/secrets/licence && exec httpd -f -p 3000 -h /out']
    healthcheck: {test: "wget -qO- http://127.0.0.1:3000/", interval: 5s}
    depends_on: {db: {condition: service_healthy}}
  db:
    image: box:1
    command: [sh, -c, 'sleep 2; echo "/:shop:${DB_PASSWORD}" > /tmp/logins; echo rows >> /data/index.html; exec httpd -f -p 5000 -c /tmp/logins -h /data']
    volumes: [{type: volume, source: data, target: /data}]
    healthcheck: {test: [CMD, wget, -qO-, "http://shop:${DB_PASSWORD}@127.0.0.1:5000/"]}
volumes: {data: {}}
secrets: {licence: {file: ./licence.txt}}
configs: {motd: {content: "from a config\n"}}
`

// newcomer has a Compose file, and an SSH alias for a host.
type newcomer struct {
	*project
	*internet
}

func arrive(t *testing.T, h *host) newcomer {
	n := newcomer{&project{t, t.TempDir(), builtOutfit}, newInternet(t)}
	for name, content := range map[string]string{
		"compose.yaml": stack, ".env": "DB_PASSWORD=first-Passw0rd\n", "api.env": "GREETING=hello\n", "licence.txt": "licence-Key-42\n", "site/footer": "from a file\n",
	} {
		n.write(name, content)
	}
	// ssh finds its configuration by the account, and not by HOME.
	home := t.TempDir()
	imagetest.WriteFile(home+"/ssh_config", fmt.Appendf(nil, "Host web1\n HostName %s\n UserKnownHostsFile %s/%s/known_hosts\nHost *\n Include %s\n",
		h.address, filepath.Dir(sshConfig), h.name, sshConfig))
	imagetest.Check(os.WriteFile(home+"/ssh", fmt.Appendf(nil, "#!/bin/sh\nexec %s -F %s/ssh_config \"$@\"\n", imagetest.Must(exec.LookPath("ssh")), home), 0o755)) //nolint:gosec // a program
	n.env = append(n.env, "HOME="+home, "PATH="+home+":"+filepath.Dir(builtOutfit)+":/usr/bin:/bin")
	return n
}

func (n newcomer) push(libssl string) {
	layout := imagetest.Layout(n.t.TempDir())
	packages := imagetest.Gzip(imagetest.Tar(imagetest.Debian("libssl3 " + libssl)...))
	n.hub.Push(layout, layout.Image(runtime.GOARCH, v1.ImageConfig{Env: []string{"PATH=/bin"}}, busybox(), packages), "library/box", "1")
}

func (n newcomer) types(script string) clitest.Result {
	n.t.Helper()
	cmd := exec.CommandContext(n.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = n.folder, n.env
	return clitest.Show(n.t, cmd)
}

func TestANewcomersComposeFileRunsThroughTheGateByTheManual(t *testing.T) {
	t.Parallel()
	const manual = "../../docs/getting-started.md"
	onEachEngine(t, func(t *testing.T, h *host) {
		n, steps := arrive(t, h), clitest.Scripts(manual, "From a Compose file to a server")
		n.push("3.0.1")
		n.publish(imagetest.Advisory("CVE-2020-0001", "Debian:12", "libssl3", "1.0", "high"))
		n.types(steps[0]).Exits(0).Says("shop/db-password", "shop/licence", "volumes.data: starts empty")
		n.types(steps[1]).Exits(0).Says("accepted", "web1: ok", "Wrote report.html")
		visit := func() string {
			return clitest.Execute(t, "curl", "--silent", "--noproxy", "*", "--max-time", "20", "http://"+h.address+":8080/").Stdout
		}
		if got := visit(); got != "rows\nhello\nfrom a file\nfrom a config\n" {
			t.Errorf("the page is %q", got)
		}
		n.types("outfit apply").Exits(0).Says("Nothing to do.")
		n.types("grep -rl -e first-Passw0rd -e licence-Key-42 . | LC_ALL=C sort | xargs echo in").Says("in ./.env ./licence.txt\n")
		if r := h.try("su guest -c 'cat /opt/outfit/shop/secrets/licence'"); r.Code == 0 {
			t.Error("any user of the node can read a secret")
		}

		n.publish(imagetest.Advisory("CVE-2024-0727", "Debian:12", "libssl3", "3.0.2", "high"))
		n.push("3.0.2")
		n.types("outfit advisories update\n"+clitest.Scripts(manual, "When an advisory arrives")[0]).Exits(0).Says("is rejected", "runs in shop, as of release 1, on web1")
		if got := visit(); got != "rows\nrows\nhello\nfrom a file\nfrom a config\n" {
			t.Errorf("after the update the page is %q", got)
		}
		n.types("outfit status --check").Exits(0)
	})
}
