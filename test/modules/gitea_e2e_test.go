//go:build e2e

package modules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const giteaConfig = `RUN_USER = nobody
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %d
SSH_SERVER_HOST_KEYS = %s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[repository]
ENABLE_PUSH_CREATE_ORG = true
[api]
MAX_RESPONSE_ITEMS = 1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`

// giteaServer has one user, and their organization "team", whose repositories are private.
type giteaServer struct {
	t             *testing.T
	folder, token string
	web, ssh      int
}

func freePort(t *testing.T) int {
	listener := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func (g *giteaServer) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(g.t.Context(), "gitea", append([]string{"--work-path", g.folder, "--config", filepath.Join(g.folder, "app.ini")}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + g.folder, "USER=nobody"}
	// Gitea won't run as root, so in its namespace we go by another name.
	nobody := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 0, Size: 1}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: nobody, GidMappings: nobody}
	return cmd
}

func (g *giteaServer) post(path string, body map[string]string) error {
	request := imagetest.Must(http.NewRequestWithContext(g.t.Context(), http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/api/v1/%s", g.web, path),
		bytes.NewReader(imagetest.Must(json.Marshal(body)))))
	request.Header = http.Header{"Authorization": {"token " + g.token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return nil
}

func (g *giteaServer) newKey(name string) (file, public string) {
	file = filepath.Join(g.folder, name)
	clitest.Run(g.t, exec.CommandContext(g.t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file)).Exits(0)
	return file, string(imagetest.Must(os.ReadFile(file + ".pub")))
}

func startGitea(t *testing.T) *giteaServer {
	g := &giteaServer{t: t, folder: t.TempDir(), web: freePort(t), ssh: freePort(t)}
	hostKey, _ := g.newKey("host")
	imagetest.WriteFile(filepath.Join(g.folder, "app.ini"), fmt.Appendf(nil, giteaConfig, g.web, g.ssh, hostKey))
	clitest.Run(t, g.command("migrate")).Exits(0)
	created := strings.Fields(clitest.Run(t, g.command("admin", "user", "create", "--username", "owner", "--email", "owner@example.com",
		"--random-password", "--must-change-password=false", "--access-token", "--access-token-scopes", "all")).Exits(0).Stdout)
	g.token = created[len(created)-1]
	server := g.command("web")
	imagetest.Check(server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's end has killed it
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := g.post("orgs", map[string]string{"username": "team"}); err == nil {
			return g
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func (g *giteaServer) serve(r *repository) {
	r.Proxy = registrytest.NewProxy(g.t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprintf("127.0.0.1:%d", g.web)}))
	r.world.write("gitea.token", g.token+"\n")
	r.served = fmt.Sprintf("http://owner:%s@127.0.0.1:%d/team", g.token, g.web)
	r.source = fmt.Sprintf(`{type: gitea, gitea: {url: "http://%s", organization: team, auth_token_path: gitea.token}}`, r.Host)
	r.tagsVersions()
}

var gitea = kind{"gitea", func(r *repository) { startGitea(r.world.t).serve(r) }}

func TestGiteaOverSSHAndWithoutItsToken(t *testing.T) {
	var server *giteaServer
	w := newWorld(t, kind{"gitea", func(r *repository) {
		server = startGitea(t)
		server.serve(r)
	}})
	w.core.publish("app 1.0.0")
	w.add("public", web, "priority: 1").publish("app 9.0.0", "tool 1.0.0")
	w.on = "app, tool"
	w.core.source = strings.Replace(w.core.source, ", auth_token_path: gitea.token", "", 1)
	w.refuses(1, "lock").Says("repository core", "refuses access")

	key, public := server.newKey("user")
	w.write("known_hosts", "gitea "+string(imagetest.Must(os.ReadFile(filepath.Join(server.folder, "host.pub")))))
	w.write("ssh config", fmt.Sprintf("Port %d\nIdentityFile %s\nIdentitiesOnly yes\nBatchMode yes\nHostKeyAlias gitea\nUserKnownHostsFile %s\n", server.ssh, key, w.path("known_hosts")))
	w.rest = "ssh_config: ssh config"
	w.core.with("use_ssh: true")
	w.refuses(1, "lock").Says("repository core", "Permission denied")
	imagetest.Check(server.post("user/keys", map[string]string{"title": "test", "key": public}))
	w.core.Take()
	w.locks("app 1.0.0, tool 1.0.0")
	w.dropCache()
	w.core.source = fmt.Sprintf(`{type: gitea, gitea: {url: "ssh://git@127.0.0.1:%d", organization: team}}`, server.ssh)
	if w.installs("app", "core 1.0.0", "--locked"); len(w.core.Take()) > 0 {
		t.Error("the web server was asked")
	}
}
