//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const routesProject = `
settings:
  proxy: {https: "off"}
  site: {host: [example.com, example.org], redirect_from: www.example.com}
  api: {host: example.com, path: /api}
  v2: {host: [example.com, api.example.com], path: /api/v2/, strip_path: true}
  admin: {host: example.com, path: /admin, basic_auth: [{user: ann, password: "${secret:password}"}, {user: bot, password: "${secret:minted}"}]}
nodes:
  a: {ssh: %s, modules: [proxy, site, api, {name: v2, module: api}, admin]}
`

const (
	adminPage     = "http://example.com/admin/x"
	firstPassword = ` a "quoted" {env.HOME} $ecret: é ` //nolint:gosec // made up
	nextPassword  = "the-second-password"
)

const proxyScript = `$engine inspect --format '{{.Id}} {{.State.StartedAt}}' outfit_proxy_server`

// Docker gets a current Caddy, and Podman gets Debian 12's, which is 2.6.
func TestRoutes(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(t *testing.T, h *host) {
		caddy := proxyImages()
		if h.engine == "podman" {
			caddy = catalogueImages().layout
		}
		p := newProxied(t, h, caddy, fmt.Sprintf(routesProject, h.name), "site", "api", "admin")
		p.aMissingPasswordNeverOpensThePage()
		started := h.run(proxyScript)
		p.hostsPathsAndRedirects()
		p.aClosingConnectionLosesNoRequest()
		p.aReloadKeepsWebSockets(h.engine == "docker")
		p.aRotationTakesEffect()
		p.aBadPasswordLeavesTheOldOne()
		h.expect(proxyScript, started)
		p.noPasswordShows()
		p.theLoginOutlastsAPowerCut()
		p.theLoginStaysUntilTheAppHasGone()
	})
}

// neverOpen asks for the admin's page with no password while work goes on.
func (p *proxied) neverOpen(work func()) {
	p.t.Helper()
	for answer := range tally(work, func() string { return p.get(adminPage) }) {
		if strings.Contains(answer, "a/admin") {
			p.t.Errorf("with no password, the answer was %q", answer)
		}
	}
}

func (p *proxied) aMissingPasswordNeverOpensThePage() {
	p.t.Log("a missing password stops the apply, and the page is never open")
	p.neverOpen(func() {
		p.apply().Exits(2).Says("needs the secret admin/password, which hasn't been supplied")
		p.setSecret("admin/password", firstPassword)
		p.apply().Exits(0).Says("mint the secret admin/minted")
	})
	p.settled()
	for _, path := range []string{"/admin", "/admin/", "/ADMIN/x", "//admin/x", "/x/../admin/x", "/%61dmin/x"} {
		p.expect("http://example.com"+path, "401")
	}
	p.expect(withLogin(adminPage, "ann", "wrong"), "401")
	p.expect(withLogin(adminPage, "bot", firstPassword), "401")
	// The app would repeat the header that has the password.
	p.expect(withLogin(adminPage, "ann", firstPassword), "200 a/admin /admin/x")
	p.expect(withLogin(adminPage, "bot", p.mintedPassword()), "200 a/admin /admin/x")
}

func (p *proxied) mintedPassword() string {
	return p.edge.run("cat /etc/outfit/proxy/passwords/admin.minted.secret")
}

func (p *proxied) hostsPathsAndRedirects() {
	p.t.Log("the longest path wins, by whole segments")
	for address, want := range map[string]string{
		"example.com/":                    "200 a/site /",
		"example.org/api":                 "200 a/site /api",
		"example.com/apix":                "200 a/site /apix",
		"example.com/administrator":       "200 a/site /administrator",
		"example.com/api":                 "200 a/api /api",
		"example.com/api/v22?q=1":         "200 a/api /api/v22?q=1",
		"example.com/api/v2":              "200 a/v2 / /api/v2",
		"example.com/api/v2/a%2Fb?q=1":    "200 a/v2 /a%2Fb?q=1 /api/v2",
		"api.example.com/api/v2/x":        "200 a/v2 /x /api/v2",
		"api.example.com/api":             "404",
		"unknown.example.com/":            "404",
		"www.example.com/a%20b/c?q=1&r=2": "308 http://example.com/a%20b/c?q=1&r=2",
	} {
		p.expect("http://"+address, want)
	}
}

func (p *proxied) aClosingConnectionLosesNoRequest() {
	p.t.Log("no request is lost to an app that closes a kept-alive connection just as the proxy uses it")
	for range 10 {
		p.expect("http://example.com/closing", "200 a/site /closing")
		if got := p.ask(p.client, "http://example.com/closing", "order"); got != "200 a/site /closing order" {
			p.t.Errorf("a POST got %q", got)
		}
	}
}

func (p *proxied) aReloadKeepsWebSockets(caddyCan bool) {
	p.t.Log("a changed route takes effect, and leaves WebSockets open where Caddy can")
	echo := p.openSocket("ws://example.com/api/v2/socket")
	if err := echo(); err != nil {
		p.t.Errorf("the WebSocket: %v", err)
	}
	p.edit("outfit.yaml", "example.org", "example.net")
	p.apply().Exits(0)
	p.expect("http://example.net/", "200 a/site /")
	p.expect("http://example.org/", "404")
	if err := echo(); caddyCan && err != nil {
		p.t.Errorf("the WebSocket, after a reload: %v", err)
	}
}

func (p *proxied) aRotationTakesEffect() {
	p.t.Log("new passwords replace the old ones")
	minted := p.mintedPassword()
	p.setSecret("admin/password", nextPassword)
	p.outfit("secret", "rotate", "admin/minted").Exits(0)
	p.outfit("status", "--check").Exits(4)
	p.neverOpen(func() { p.apply().Exits(0).Lacks(nextPassword) })
	p.expect(withLogin(adminPage, "ann", firstPassword), "401")
	p.expect(withLogin(adminPage, "bot", minted), "401")
	p.expect(withLogin(adminPage, "ann", nextPassword), "200 a/admin /admin/x")
	p.expect(withLogin(adminPage, "bot", p.mintedPassword()), "200 a/admin /admin/x")
}

func (p *proxied) aBadPasswordLeavesTheOldOne() {
	p.t.Log("a password of two lines fails the apply, and the one before still holds")
	p.setSecret("admin/password", "\nsecond line")
	p.edit("outfit.yaml", "example.net", "example.org")
	p.neverOpen(func() { p.apply().Exits(1).Says("the password of the user ann, admin.password, must be one line") })
	p.expect(withLogin(adminPage, "ann", ""), "401")
	p.expect(withLogin(adminPage, "ann", nextPassword), "200 a/admin /admin/x")
	p.setSecret("admin/password", nextPassword)
	p.apply().Exits(0)
}

func (p *proxied) noPasswordShows() {
	p.t.Log("neither a password nor a hash is in the project, the output, the ledger or a log")
	const hashStart = "$2a$"
	p.edge.expect("$engine exec outfit_proxy_server cat /config/outfit/logins/admin.password.secret/ann/account | cut -c-8", "ann "+hashStart)
	places := map[string]string{
		"the node": p.edge.run(`journalctl --output=export --no-pager; cat /var/lib/outfit/ledger.json /etc/outfit/proxy/*.* /etc/outfit/proxy/Caddyfile
			$engine inspect outfit_proxy_server; $engine logs outfit_proxy_server 2>&1`),
	}
	for _, command := range []string{"render a --show-private", "plan --json", "status --json", "history", "report"} {
		places[command] = p.outfit(strings.Fields(command)...).Exits(0).String()
	}
	files := os.DirFS(p.folder)
	imagetest.Check(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "blobs") {
			places[path] = string(imagetest.Must(fs.ReadFile(files, path)))
		}
		return err
	}))
	secrets := []string{"$ecret", nextPassword, p.mintedPassword(), hashStart}
	for place, content := range places {
		for _, secret := range secrets {
			if strings.Contains(content, secret) {
				p.t.Errorf("%s has %q", place, secret)
			}
		}
	}
}

func (p *proxied) theLoginOutlastsAPowerCut() {
	p.t.Log("the login holds after a power cut")
	p.edge.reboot()
	p.neverOpen(func() { p.await(withLogin(adminPage, "ann", nextPassword), "200 a/admin /admin/x") })
}

func (p *proxied) theLoginStaysUntilTheAppHasGone() {
	p.t.Log("an app that is removed keeps its login to the end, and its passwords then leave the proxy")
	p.edit("outfit.yaml", ", admin]", "]")
	p.neverOpen(func() { p.apply().Exits(0).Lacks("warning: node a drops") })
	p.expect(adminPage, "200 a/site /admin/x")
	p.edge.expect("ls /etc/outfit/proxy/passwords; $engine exec outfit_proxy_server sh -c 'ls /config/outfit'", "probe\nstreams")
	p.settled()

	p.t.Log("a rollback brings it back with its login")
	p.neverOpen(func() { p.outfit("rollback", "--yes").Exits(0) })
	p.expect(withLogin(adminPage, "ann", nextPassword), "200 a/admin /admin/x")
}

const copiesProject = `
settings:
  proxy: {https: "off"}
  site: {host: example.com, redirect_from: r0.example.com}
nodes:
  a: {ssh: %s, modules: [proxy, site]}
  b: {ssh: %s, modules: [site]}
`

// getFromAfar sends its request a while after it has connected. Nearly any reload would meet one in between.
func (p *proxied) getFromAfar() string {
	client := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			defer time.Sleep(200 * time.Millisecond)
			return p.dial(ctx, network, address)
		},
	}}
	return p.ask(client, "http://example.com/", "")
}

func TestTheProxyLosesNoRequestToAReloadOrToACopyThatIsDown(t *testing.T) {
	t.Parallel()
	edge, other := boot(t, "podman"), boot(t, "docker")
	p := newProxied(t, edge, proxyImages(), fmt.Sprintf(copiesProject, edge.name, other.name), "site")
	former := filepath.Join(p.folder, "modules", "proxy")
	imagetest.Check(os.CopyFS(former, os.DirFS("testdata/proxy-1.0.0")))
	p.apply().Exits(0).Says(`proxy 1.0.0 never reads the key "redirect_from"`)
	started := edge.run(proxyScript)
	keptAlive := p.newClient(true)
	underLoad := func(work func(), want ...string) {
		t.Helper()
		counts := tally(work,
			func() string { return p.get("http://example.com/") },
			p.getFromAfar,
			func() string { return p.ask(keptAlive, "http://example.com/", "") },
			func() string { return p.ask(p.client, "http://example.com/", "order") })
		t.Log(counts)
		if !slices.Equal(slices.Sorted(maps.Keys(counts)), want) {
			t.Errorf("the answers were %v, want only %q", counts, want)
		}
	}

	underLoad(func() {
		t.Log("the first reload is the upgrade from the proxy that Outfit 0.1.0 came with")
		imagetest.Check(os.RemoveAll(former))
		for i := range 5 {
			p.edit("outfit.yaml", fmt.Sprintf("r%d.", i), fmt.Sprintf("r%d.", i+1))
			p.apply().Exits(0).Says("ran proxy.reload")
		}
	}, "200 a/site /", "200 a/site / order", "200 b/site /", "200 b/site / order")
	p.expect("http://r5.example.com/", "308 http://example.com/")
	edge.expect(proxyScript, started)
	edge.expect("nft list tables | grep -c hold || true", "0")

	t.Log("new connections that are held back for a reload get through by themselves, if the apply never returns")
	edge.run("sh /etc/outfit/proxy/hold.sh start proxy '' 80")
	edge.try("curl --silent --max-time 0.5 127.0.0.1").Exits(28)
	p.expect("http://unknown.example.com/", "404")

	other.run("$engine stop outfit_site_app")
	underLoad(func() {
		for range 100 {
			p.expect("http://example.com/", "200 a/site /")
		}
	}, "200 a/site /", "200 a/site / order")
}
