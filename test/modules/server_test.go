package modules

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func needsPassword(want string) registrytest.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, password, _ := r.BasicAuth(); password != want {
			registrytest.Refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", `Basic realm="test"`)(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func redirectTo(host string) registrytest.Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, "http://"+host+r.URL.RequestURI(), http.StatusTemporaryRedirect) //nolint:gosec // the host is the test's own
	}
}

// encrypt puts the repository behind TLS, and returns what makes a project trust that.
func (r *repository) encrypt() (trust string) {
	server := httptest.NewUnstartedServer(r.Proxy)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r.world.t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	r.source = strings.NewReplacer("http://"+r.Host, server.URL, r.Host, host).Replace(r.source)
	r.world.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return fmt.Sprintf("registries: {%q: {ca_file: ca.pem}}", host)
}

func TestACertificateIsVerified(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0")
		w.on = "app"
		trust := w.core.encrypt()
		w.refuses(1, "lock").Says("certificate", "ca_file")
		w.rest = trust
		w.installs("app", "core 1.0.0")
	})
}

func TestAServerThatIsDownIsAnError(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.add("public", web, "priority: 1").publish("app 9.0.0")
		w.on, w.core.source = "app", strings.Replace(w.core.source, w.core.Host, "127.0.0.1:1", 1)
		w.refuses(1, "lock").Says("repository core")
	})
}

func TestAWebServersCredentialsStayWithItsOriginAndWithTLS(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0")
	storage := registrytest.NewProxy(t, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "SECRET") {
			t.Errorf("another origin got %v", r.Header)
		}
		http.FileServer(http.Dir(w.core.served)).ServeHTTP(out, r)
	}))
	w.core.Inject(registrytest.On(`\.tar\.gz`, registrytest.Always, redirectTo(storage.Host)))
	w.core.with(`auth_header: "X-Key: SECRET"`)
	w.on = "app"
	if w.installs("app", "core 1.0.0"); len(storage.Take()) != 1 {
		t.Error("the archive didn't come from the other origin")
	}
	w.rest = w.core.encrypt()
	w.refuses(1, "lock", "--update").Says("is reached by https, but leads to")
}

func TestAnIndexThatIsMissingOrWrongIsNotAnEmptyOne(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0")
	w.add("public", web, "priority: 1").publish("app 9.0.0")
	w.on = "app"
	index := filepath.Join(w.core.served, "index.json")
	for content, want := range map[string]string{
		"<html>": "is not an index of modules", "{}": `has the keys "index" and "modules"`, `{"index": 2, "modules": []}`: "upgrade Outfit",
		`{"index": 1, "modules": {"app": {"1.0.0": {"digest": "sha256:` + strings.Repeat("0", 64) + `"}}}}`: "doesn't match",
		`{"index": 1, "modules": {"app": {"1.0.0": {"archive": "file:///etc/hostname"}}}}`:                  "neither a path nor",
		`{"index": 1, "modules": {"app": {"1.0.0": {"archive": "gone?signature=SECRET"}}}}`:                 "/gone answers 404",
	} {
		imagetest.WriteFile(index, []byte(content))
		w.refuses(1, "lock", "--update").Says("core", want).Lacks("SECRET")
	}
	imagetest.Check(os.Remove(index))
	w.refuses(1, "lock", "--update").Says("index.json answers 404")
	_, _, other := w.core.module("app 1.0.0", "other")
	w.refuses(2, "module", "publish", other, "--to", "http-layout:"+w.core.served).Says("never overwritten")
	w.refuses(2, "module", "publish", other, "--to", "http-layout:"+other+"/site").Says("inside the module")
	// A wrong summary isn't remembered.
	imagetest.WriteFile(index, []byte(`{"index": 1, "modules": {"app": {"1.0.0": {"module": 1, "name": "app", "version": "1.0.0", "dependencies": {"lib": "*"}}}, "lib": {}}}`))
	w.core.publish("lib 1.0.0")
	w.dropCache()
	w.refuses(1, "lock").Says("correct the listing")
	// One that is written by hand needs only the versions.
	imagetest.WriteFile(index, []byte(`{"index": 1, "note": "kept", "modules": {"app": {"v1.0.0": {}, "latest": {}}}}`))
	w.locks("app 1.0.0")
	if w.core.publish("app 1.0.0", "app 1.1.0"); !strings.Contains(string(imagetest.Must(os.ReadFile(index))), `"note": "kept"`) {
		t.Error("publishing lost a key of the index")
	}
}

func TestPublishersAtOnceLoseNothingOfALayout(t *testing.T) {
	w := newWorld(t, web)
	var publishers sync.WaitGroup
	for i := range 6 {
		publishers.Go(func() { w.core.publish(fmt.Sprintf("app 1.%d.0", i)) })
	}
	publishers.Wait()
	found := clitest.Decode[struct{ Modules []struct{ Versions []string } }](w.outfit("module", "search", "app", "--json").Exits(0))
	if len(found.Modules) != 1 || len(found.Modules[0].Versions) != 6 {
		t.Errorf("the index has %v", found)
	}
}
