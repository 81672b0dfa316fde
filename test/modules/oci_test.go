package modules

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// artifact adds a module to a layout, as one plain layer of some type.
func artifact(layout imagetest.Layout, mediaType, version, note string) v1.Descriptor {
	return layout.Manifest(layout.Blob("application/vnd.unknown.config.v1+json", []byte("{}")), layout.Blob(mediaType, imagetest.Tar(
		fmt.Sprintf("app/module.yaml={name: app, version: %s, install: [{id: f, type: file, path: /app, content: %s}]}", version, note), "app/kcl.mod=",
	)))
}

func TestMediaTypesTagsAndPlatforms(t *testing.T) {
	w, layout := newWorld(t, ociKind), imagetest.Layout(t.TempDir())
	push := func(tag string, manifest v1.Descriptor) { w.core.registry.Push(layout, manifest, "modules/app", tag) }
	w.on = "app"
	push("latest", artifact(layout, "text/plain", "9.0.0", "no"))
	w.refuses(2, "lock").Says("core has no version of it")
	push("v1.0.0_b.1", artifact(layout, "application/vnd.kcl.package.v1+tar", "1.0.0+b.1", "kcl"))
	w.locks("app 1.0.0+b.1", "--update")
	w.dropCache()
	w.installs("app", "kcl", "--locked")

	push("2.0.0", artifact(layout, "application/vnd.example.tar", "2.0.0", "own"))
	w.refuses(2, "lock", "--update").Says("it is not a module", "application/vnd.example.tar", "media_type", `add modules: {app: "!=2.0.0"}`)
	w.core.with("media_type: application/vnd.example.tar")
	w.locks("app 2.0.0", "--update")

	arm, amd := artifact(layout, "application/vnd.example.tar", "3.0.0", "arm"), artifact(layout, "application/vnd.example.tar", "3.0.0", "amd")
	arm.Platform, amd.Platform = &v1.Platform{OS: "linux", Architecture: "arm64"}, &v1.Platform{OS: "linux", Architecture: "amd64"}
	push("3.0.0", layout.Index(amd, arm))
	w.core.with("platform: linux/s390x")
	w.refuses(2, "lock", "--update").Says("no linux/s390x platform")
	w.core.source = strings.Replace(w.core.source, "s390x", "arm64", 1)
	w.locks("app 3.0.0", "--update")
	w.installs("app", "arm")
}

func TestARegistrysVersionIsNeverOverwritten(t *testing.T) {
	w := newWorld(t, ociKind)
	w.core.with("media_type: application/vnd.kcl.package.v1+tar")
	publish := func(code int, release, note, want string) {
		t.Helper()
		_, _, folder := w.core.module(release, note)
		w.refuses(code, "module", "publish", folder, "--to", "core").Says(want)
	}
	publish(0, "app 1.0.0", "first", "Published app 1.0.0")
	manifest := registrytest.Resolve(w.core.registry.Repository("modules/app"), "1.0.0")
	w.core.Take()
	publish(0, "app 1.0.0", "first", "already")
	publish(2, "app 1.0.0", "second", "never overwritten")
	w.core.replace("app v2.0.0")
	publish(2, "app 2.0.0", "second", "never overwritten")
	if writes := w.core.Take().Matching("^(PUT|POST|PATCH)"); len(writes) > 0 || manifest != registrytest.Resolve(w.core.registry.Repository("modules/app"), "1.0.0") {
		t.Errorf("it wrote:\n%s", writes)
	}
	w.on, w.rest = "app", "modules: {app: ^1}"
	w.installs("app", "first")
}

func TestOnlyTheChosenVersionsArchiveIsFetched(t *testing.T) {
	w := newWorld(t, ociKind)
	w.core.publish("app 1.0.0", "app 2.0.0 dependencies: {gone: ^1}", "app 3.0.0 dependencies: {gone: ^1}")
	w.on = "app"
	w.core.Take()
	if w.locks("app 1.0.0"); len(w.core.Take().Matching("/blobs/")) != 1 {
		t.Error("more archives than one were fetched")
	}
	w.dropCache()
	w.core.Inject(registrytest.On("/blobs/", registrytest.Always, registrytest.Corrupt))
	w.refuses(1, "apply", "--yes").Says("module app 1.0.0 from core", "doesn't match")
}

func TestTagsAreReadToTheLastPage(t *testing.T) {
	w := newWorld(t, ociKind)
	w.core.publish("app 1.0.0", "app 2.0.0")
	w.add("public", web, "priority: 1").publish("app 9.0.0")
	w.on = "app"
	// Each page is its tags and the number of the next. A missing one is 404.
	serve := func(pages ...string) {
		w.core.Inject(registrytest.On("/tags/list", registrytest.Always, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
			number, _ := strconv.Atoi(r.URL.Query().Get("page"))
			if number >= len(pages) {
				registrytest.Refuse(http.StatusNotFound, "NAME_UNKNOWN")(out, r, next)
				return
			}
			tags, following, more := strings.Cut(pages[number], ">")
			if more {
				out.Header().Set("Link", fmt.Sprintf(`<%s?page=%s>; rel="next"`, r.URL.Path, following))
			}
			_, _ = fmt.Fprintf(out, `{"tags": [%s]}`, tags)
		}))
	}
	serve(`"1.0.0">1`, `"latest">2`, `"2.0.0"`)
	w.locks("app 2.0.0")
	serve(`"1.0.0">1`, `"latest">0`)
	w.refuses(1, "lock", "--update").Says("loop")
	for _, first := range []string{`"1.0.0">1`, `>1`} {
		serve(first)
		w.refuses(1, "lock", "--update").Says("repository core", "404")
	}
	w.core.Inject(func(out http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(out, r) })
	w.refuses(1, "lock", "--update").Says("doesn't answer as a registry")
}

func TestARegistrysTokenIsSentAsTheRegistryWantsIt(t *testing.T) {
	t.Parallel()
	bearerOnly := func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(out, r)
	}
	for name, c := range map[string]struct {
		guard registrytest.Fault
		token string
	}{"bearer": {bearerOnly, "secret"}, "password": {needsPassword("secret"), "secret"}, "token service": {new(registrytest.Tokens).Guard, "user:secret"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, ociKind)
			w.core.Inject(c.guard)
			w.core.with(`auth_token_path: "${env:FILE}"`)
			w.on, w.env = "app", []string{"FILE=token"}
			w.write("token", c.token+"-wrong\n")
			w.refuses(1, "lock").Says("401", "auth_token_path").Lacks("secret")
			w.write("token", c.token+"\n")
			_, _, folder := w.core.module("app 1.0.0", "guarded")
			w.refuses(0, "module", "publish", folder, "--to", "core")
			w.installs("app", "guarded")
		})
	}
}

func TestSkippingVerificationWarns(t *testing.T) {
	w := newWorld(t, ociKind)
	w.core.publish("app 1.0.0")
	w.core.encrypt()
	w.core.with("insecure_skip_verify: true")
	w.on = "app"
	w.locks("app 1.0.0").Says("warning: insecure_skip_verify")
}
