//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/net/websocket"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// proxyTools is the folder that holds a current Caddy, and Pebble.
var proxyTools = sync.OnceValue(func() string {
	return strings.TrimSpace(string(imagetest.Must(exec.CommandContext(context.Background(), "../lab/proxy-tools.sh").Output())))
})

// proxyImages has the tags caddy, which like the official image is a current Caddy beside BusyBox, and app, which is testdata/echo.
var proxyImages = sync.OnceValue(func() imagetest.Layout {
	folder := imagetest.Must(os.MkdirTemp(os.Getenv("LAB_RUN"), "proxy-"))
	layout := imagetest.Layout(filepath.Join(folder, "images"))
	add := func(name, program string, config v1.ImageConfig) {
		config.Cmd = []string{name}
		config.Env = append(config.Env, "PATH=/bin")
		layer := imagetest.Gzip(imagetest.Tar(imagetest.Program("bin/"+name, program)...))
		layout.Tag(name, layout.Image(runtime.GOARCH, config, busybox(), layer))
	}
	add("caddy", filepath.Join(proxyTools(), "caddy"), v1.ImageConfig{Env: []string{"XDG_CONFIG_HOME=/config", "XDG_DATA_HOME=/data"}})
	app := filepath.Join(folder, "echo")
	build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-o", app, "./testdata/echo")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	imagetest.Check(build.Run())
	add("app", app, v1.ImageConfig{})
	return layout
})

// echoModule takes all of its route but the port from its settings.
const echoModule = `
requires: [route]
images: {app: %q}
settings: {host: null, path: "", strip_path: false, redirect_from: [], basic_auth: []}
own_secrets: {password: {supplied: true}, minted: {shared: true}}
listens: [{port: 8080, from: providers}]
contributes:
  route:
    host: ${setting:host}
    port: ${port:8080}
    path: ${setting:path}
    strip_path: ${setting:strip_path}
    redirect_from: ${setting:redirect_from}
    basic_auth: ${setting:basic_auth}
install:
  - id: app
    type: container
    image: app
    env: {NAME: "${node:name}/${module:name}"}
    ports: ["8080"]
    ready: {http: "http://127.0.0.1:${port:8080}/"}
`

// proxied is a project with the catalogue's proxy, and a client for that.
type proxied struct {
	*project
	edge   *host
	client *http.Client
	tls    *tls.Config
}

// newProxied writes an echo module for each name. keys end the project's file.
func newProxied(t *testing.T, edge *host, caddy imagetest.Layout, keys string, modules ...string) *proxied {
	p := &proxied{project: newProject(t), edge: edge, tls: &tls.Config{MinVersion: tls.VersionTLS12}}
	for _, name := range modules {
		p.module(name, fmt.Sprintf(echoModule, "oci:"+string(proxyImages())+":app"))
	}
	p.write("outfit.yaml", fmt.Sprintf("outfit: 1\nname: lab\nrepositories: [{name: catalogue, source: {type: local, local: {path: %s}}}]\n%s%s",
		catalogue, p.inLab("oci:"+string(caddy), "proxy/server=caddy"), keys))
	p.client = p.newClient(false)
	return p
}

// dial reaches the proxy, whatever the host's name.
func (p *proxied) dial(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := strings.Cut(address, ":")
	return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(p.edge.address, port))
}

func (p *proxied) newClient(keepAlive bool) *http.Client {
	transport := &http.Transport{DialContext: p.dial, TLSClientConfig: p.tls, DisableKeepAlives: !keepAlive}
	p.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Transport:     transport,
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// ask returns the status with the body or the redirect's target, or else an error's text. With a body it posts.
func (p *proxied) ask(client *http.Client, address, body string) string {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	response, err := client.Do(imagetest.Must(http.NewRequestWithContext(p.t.Context(), method, address, strings.NewReader(body))))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	if target := response.Header.Get("Location"); target != "" {
		answer = []byte(target)
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s", response.StatusCode, answer))
}

func (p *proxied) get(address string) string { return p.ask(p.client, address, "") }

func (p *proxied) expect(address, want string) {
	p.t.Helper()
	if got := p.get(address); got != want {
		p.t.Errorf("%s: got %q, want %q", address, got, want)
	}
}

// openSocket opens a WebSocket, and returns a function that sends a message over it and waits for its echo.
func (p *proxied) openSocket(address string) (echo func() error) {
	p.t.Helper()
	config := imagetest.Must(websocket.NewConfig(address, "http://example.com"))
	secure := config.Location.Scheme == "wss"
	port := ":80"
	if secure {
		port = ":443"
	}
	conn := imagetest.Must(p.dial(p.t.Context(), "tcp", port))
	p.t.Cleanup(func() { _ = conn.Close() })
	if secure {
		named := p.tls.Clone()
		named.ServerName = config.Location.Host
		conn = tls.Client(conn, named)
	}
	socket, err := websocket.NewClient(config, conn)
	if err != nil {
		p.t.Fatalf("%s: %v", address, err)
	}
	return func() error {
		imagetest.Check(socket.SetDeadline(time.Now().Add(time.Minute)))
		if err := websocket.Message.Send(socket, "hello"); err != nil {
			return err
		}
		var answer string
		if err := websocket.Message.Receive(socket, &answer); err != nil || answer == "hello" {
			return err
		}
		return fmt.Errorf("the echo is %q", answer)
	}
}

func withLogin(address, user, password string) string {
	parsed := imagetest.Must(url.Parse(address))
	parsed.User = url.UserPassword(user, password)
	return parsed.String()
}

// tally repeats each request, side by side, for as long as work takes. It returns how often each answer came.
func tally(work func(), requests ...func() string) map[string]int {
	counts := map[string]int{}
	var lock sync.Mutex
	var clients sync.WaitGroup
	done := make(chan struct{})
	defer clients.Wait()
	defer close(done)
	for _, request := range requests {
		clients.Go(func() {
			for {
				answer := request()
				lock.Lock()
				counts[answer]++
				lock.Unlock()
				select {
				case <-done:
					return
				case <-time.After(20 * time.Millisecond):
				}
			}
		})
	}
	work()
	return counts
}

func (p *proxied) await(address, want string) {
	p.t.Helper()
	clitest.Eventually(p.t, func() string {
		if got := p.get(address); got != want {
			return fmt.Sprintf("%s: got %q, want %q", address, got, want)
		}
		return ""
	})
}
