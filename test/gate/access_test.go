package gate

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"oras.land/oras-go/v2/content"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const login = `{"auth": "dXNlcjpzZWNyZXQ="}` // user:secret

func requireLogin(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if user, password, _ := r.BasicAuth(); user == "user" && password == "secret" {
		next.ServeHTTP(w, r)
	} else {
		registrytest.Refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Basic realm="test"`)(w, r, next)
	}
}

func TestLoginsComeFromDockersFileAndHelpers(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		old := w.publish("app", w.image(debian("a 1")))
		w.upstream.Inject(requireLogin)
		w.registry.Inject(new(registrytest.Tokens).Guard)
		w.outfit("mirror").Exits(1).Says("docker login " + w.upstream.Host)

		w.write("home/.docker/config.json", fmt.Sprintf(`{"auths": {%q: %s}, "credHelpers": {%q: "test"}}`, w.upstream.Host, login, w.registry.Host))
		w.outfit("mirror").Exits(1).Says("reading Docker's credentials for "+w.registry.Host, "docker-credential-test")

		w.write("bin/docker-credential-test", "#!/bin/sh\necho $1 $(cat) >>asked\necho '{\"Username\": \"user\", \"Secret\": \"secret\"}'\n")
		imagetest.Check(os.Chmod(w.path("bin/docker-credential-test"), 0o700)) //nolint:gosec // it is a program
		w.outfit("mirror").Exits(0).Lacks("secret")
		w.admitted("app", old)
		if asked := string(imagetest.Must(os.ReadFile(w.path("asked")))); asked != "get "+w.registry.Host+"\n" {
			w.t.Errorf("the helper was asked %q", asked)
		}
		w.update("app", w.image(debian("a 2")))
		w.outfit("prune", "--yes").Exits(0)
		w.gone("app", old)
		for _, name := range []string{"outfit.lock", ".outfit/memo-v1"} {
			if text := string(imagetest.Must(os.ReadFile(w.path(name)))); strings.Contains(text, "secret") || strings.Contains(text, "dXNlc") {
				w.t.Errorf("%s holds the login", name)
			}
		}
	})
}

func TestARegistryThatDeniesReadingANewRepositoryIsAskedAsItsOwner(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		app := w.publish("app", w.image(debian("a 1")))
		w.write("home/.docker/config.json", fmt.Sprintf(`{"auths": {%q: %s}}`, w.registry.Host, login))
		w.registry.Inject((&registrytest.Tokens{Secretive: true}).Guard)
		w.outfit("mirror").Exits(0)
		w.admitted("app", app)

		w.t.Log("where reading is allowed, no more than that is asked for")
		w.registry.Inject(new(registrytest.Tokens).Guard)
		w.registry.Take()
		w.outfit("mirror").Exits(0)
		w.count(w.registry.Take(), "push", 0)
	})
}

func TestATokenThatExpiresMidTransferIsRenewed(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		layer := filler("layer", 1<<20)
		app := w.publish("app", w.image(debian("a 1"), layer))
		w.write("home/.docker/config.json", fmt.Sprintf(`{"auths": {%q: %s, %q: %s}}`, w.upstream.Host, login, w.registry.Host, login))
		// Tokens expire while nothing else is on its way: no real one ends before its first use.
		pull, push := new(registrytest.Tokens), new(registrytest.Tokens)
		parts := imagetest.Must(content.Successors(w.t.Context(), w.upstream.Repository("app"), app))
		w.upstream.Inject(pull.Guard)
		w.registry.Inject(registrytest.Both(registrytest.On(uploadOf(layer), 1, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			w.await("the other blobs", func() bool { return w.has("candidates/app", parts[0]) && w.has("candidates/app", parts[1]) })
			push.Expire()
			next.ServeHTTP(rw, r)
		}), push.Guard))
		w.outfit("mirror").Exits(0)
		w.admitted("app", app)
		w.count(w.gateRequests(), uploadOf(layer), 2)
		w.count(w.upstream.Take(), downloadOf(layer), 1)

		w.lose(layer, "mirror/app", "candidates/app")
		w.upstream.Inject(registrytest.Both(pull.Guard, registrytest.On(downloadOf(layer), 1,
			registrytest.Midway(300_000, func(http.ResponseWriter, *http.Request, http.Handler) { pull.Expire() }))))
		w.outfit("mirror", "--recheck").Exits(0)
		w.admitted("app", app)
		requests := w.upstream.Take()
		if len(requests.Matching("^GET /token")) < 2 || len(requests.Matching(downloadOf(layer)+" bytes=300000-")) == 0 {
			w.t.Errorf("the download didn't resume with a new token:\n%s", requests)
		}
		w.count(requests, downloadOf(layer)+"$", 1)
	})
}

func TestCredentialsAndSignedURLsStayWhereTheyBelong(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		layer := debian("a 1")
		w.publish("app", w.image(layer))
		w.write("home/.docker/config.json", fmt.Sprintf(`{"auths": {%q: %s}}`, w.upstream.Host, login))
		storage := registrytest.NewProxy(w.t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				w.t.Error("credentials reached another origin")
			}
			imagetest.Must(rw.Write(layer.Content))
		}))
		w.upstream.Inject(registrytest.Both(requireLogin, registrytest.On(downloadOf(layer), always, func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(rw, r, "http://"+storage.Host+"/blob?signature=private", http.StatusTemporaryRedirect)
		})))
		storage.Inject(registrytest.Both(
			registrytest.On("^GET /blob", 1, registrytest.Drop),
			registrytest.On("^GET /blob", 1, registrytest.Refuse(http.StatusUnauthorized, "DENIED", "WWW-Authenticate", `Bearer realm="http://`+storage.Host+`/token"`))))
		w.outfit("mirror").Exits(1).Says("401", storage.Host+"/blob").Lacks("private")
		w.outfit("mirror").Exits(0)
		w.count(storage.Take(), "/token", 0)
	})
}

// encrypt serves a handler with a certificate whose authority is in ca.pem.
func (w *world) encrypt(handler http.Handler) (host string) {
	secure := httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0) // a refused handshake is expected
	secure.StartTLS()
	w.t.Cleanup(secure.Close)
	w.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	return secure.Listener.Addr().String()
}

func trust(host string) string { return fmt.Sprintf("registries: {%q: {ca_file: ca.pem}}\n", host) }

func adviceToTrust(host string) string { return fmt.Sprintf("registries: {%q: {ca_file: FILE}}", host) }

func TestAGateRegistryWithAPrivateAuthority(t *testing.T) {
	w := newWorld(t, olareg)
	host := w.encrypt(w.registry)
	w.gate[1] = "registry: " + host + "/shop"
	app := w.publish("app", w.image(debian("a 1")))
	w.outfit("mirror").Exits(1).Says("x509", adviceToTrust(host))
	w.rest = trust(host)
	w.outfit("mirror").Exits(0)
	w.admitted("app", app)
}

func TestAFeedWithAPrivateAuthority(t *testing.T) {
	w := newWorld(t, embedded)
	w.publishFeed("a")
	host := w.encrypt(http.FileServer(http.Dir(w.path("feeds"))))
	w.gate, w.rest = []string{"advisories: ['https://" + host + "']"}, trust("other.invalid")
	w.local("app", w.image(debian("a 1")))
	w.outfit("mirror").Exits(1).Says("x509", adviceToTrust(host))
	w.rest = trust(host)
	w.outfit("mirror").Exits(3).Says("SAMPLE-a")
}

func TestAURLInputWithAPrivateAuthority(t *testing.T) {
	w := newWorld(t, embedded)
	w.write("served/tool", "#!tool")
	host := w.encrypt(http.FileServer(http.Dir(w.path("served"))))
	w.rest = fmt.Sprintf("  app: {base: scratch, platforms: [linux/amd64], copy: [{url: 'https://%s/tool', dest: /tool}]}\n", host)
	w.outfit("lock").Exits(1).Says("x509", adviceToTrust(host))
	w.rest += trust(host)
	w.outfit("lock").Exits(0)
}

func TestARegistrysStorageWithAPrivateAuthority(t *testing.T) {
	w := newWorld(t, embedded)
	layer := debian("a 1")
	app := w.publish("app", w.image(layer))
	storage := w.encrypt(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { imagetest.Must(rw.Write(layer.Content)) }))
	w.upstream.Inject(registrytest.On(downloadOf(layer), always, func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(rw, r, "https://"+storage+"/blob", http.StatusTemporaryRedirect)
	}))
	w.outfit("mirror").Exits(1).Says("x509")
	w.rest = trust(storage)
	w.outfit("mirror").Exits(0)
	w.admitted("app", app)
}

func TestRegistriesAreReachedThroughTheEnvironmentsProxy(t *testing.T) {
	w := newWorld(t, olareg)
	app := w.publish("app", w.image(debian("a 1")))
	// These names resolve to nothing, so only the proxy can reach them.
	behind := map[string]http.Handler{"upstream.invalid": w.upstream, "gate.invalid": w.registry}
	proxy := registrytest.NewProxy(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			rw.WriteHeader(http.StatusForbidden)
		} else {
			behind[r.URL.Host].ServeHTTP(rw, r)
		}
	}))
	w.env = []string{"HTTP_PROXY=http://" + proxy.Host, "HTTPS_PROXY=http://" + proxy.Host}
	w.images["app"], w.gate[1] = "upstream.invalid/app:1", "registry: gate.invalid/shop"
	w.outfit("mirror").Exits(1).Says("Forbidden")
	w.count(proxy.Take(), "^CONNECT", 1)
	w.rest = "registries: {upstream.invalid: {plain_http: true}, gate.invalid: {plain_http: true}}\n"
	w.outfit("mirror").Exits(0)
	w.admitted("app", app)
}
