package modules

import (
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

func TestABadArchiveIsRefusedAndLeavesTheLock(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0")
	w.on = "app"
	w.locks("app 1.0.0")
	w.core.publish("app 2.0.0")
	manifest := "module.yaml=name: app\nversion: 2.0.0\n"
	for want, content := range map[string][]byte{
		"module app 2.0.0 from core: it is not a whole tar archive":    []byte(strings.Repeat("<html>", 100)),
		`"../../../escaped" reaches outside its module`:                imagetest.Tar(manifest, "../../../escaped=x"),
		"it has no module.yaml":                                        imagetest.Tar("main.k=x"),
		`core:app@2.0.0/module.yaml:1:7: the name "other" must equal`:  imagetest.Tar("module.yaml=name: other\nversion: 2.0.0"),
		"the version 3.0.0 must equal the one that it is published as": imagetest.Tar("module.yaml=name: app\nversion: 3.0.0"),
		`core:app@2.0.0/module.yaml:3:1: unknown key "instal"`:         imagetest.Tar(manifest + "instal: []"),
		`"../../../../outfit.yaml" reaches outside its module`:         imagetest.Tar(manifest + "images: {i: {base: scratch, copy: [{file: ../../../../outfit.yaml, dest: /}]}}"),
		`"~/.ssh" reaches outside its module`:                          imagetest.Tar(manifest + "images: {i: {base: scratch, copy: [{file: ~/.ssh, dest: /}]}}"),
		`"/var/lib/images" reaches outside its module`:                 imagetest.Tar(manifest + "images: {i: 'oci:/var/lib/images'}"),
		`source "../../../../outfit.yaml" reaches outside its module`:  imagetest.Tar(manifest + "install: [{id: f, type: file, path: /f, source: ../../../../outfit.yaml}]"),
	} {
		w.core.serveArchive("app", "2.0.0", content)
		w.refuses(2, "lock", "--update").Says(want)
	}
	w.core.serveArchive("app", "2.0.0", imagetest.Tar(manifest+"dependencies: {hidden: ^1}"))
	w.refuses(1, "lock", "--update").Says("doesn't have the dependencies")
	if w.read("escaped")+w.read(".outfit/escaped") != "" {
		t.Error("a file was written outside its module")
	}
	w.installs("app", "core 1.0.0")
}

func TestAModulesOwnImagesFollowItsVersionAndPruningDropsTheOldOne(t *testing.T) {
	w := newWorld(t, web)
	w.write("advisories/1.json", string(imagetest.Advisory("SAMPLE-1", "Debian:12", "flawed", "2", "high")))
	w.on = "app"
	for _, version := range []string{"1.0.0", "2.0.0"} {
		_, _, folder := w.core.module("app "+version+" images: {own: 'oci:layout'}", "")
		layout := imagetest.Layout(filepath.Join(folder, "layout"))
		manifest := layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Debian("app "+version)...)))
		layout.Tag("1", manifest)
		w.core.send("app", version, folder)
		w.rest = "gate: {advisories: [advisories]}\nmodules: {app: " + version + "}"
		w.outfit("apply", "--yes").Exits(0).Says("accepted", manifest.Digest.Encoded()[:12])
	}
	w.outfit("prune", "--yes").Exits(0)
	if kept := imagetest.Must(filepath.Glob(w.path(".outfit/modules/content/*"))); len(kept) != 1 || filepath.Base(kept[0]) != w.lock().Modules["app"].Digest.Encoded() {
		t.Errorf("the cache holds %v", kept)
	}
}

func TestCredentialsReachNeitherTheLockNorTheCacheNorAnyMessage(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0")
	w.core.Inject(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, password, _ := r.BasicAuth(); password != "SECRET-1" || r.Header.Get("X-Key") != "SECRET-2" {
			registrytest.Refuse(http.StatusUnauthorized, "DENIED")(out, r, next)
			return
		}
		next.ServeHTTP(out, r)
	})
	w.on = "app"
	w.core.source = strings.Replace(w.core.source, "}}", `, basic_auth: true, username: me, password: "${env:WORD}", auth_header: "X-Key: SECRET-2"}}`, 1)
	w.refuses(2, "lock").Says("repository core", "password", "WORD is not set")
	for _, w.rest = range []string{"x-a: !SECRET b", "x-a: *SECRET", `registries: {"me:SECRET@example.com": {}}`, ""} {
		w.refuses(2, "lock").Lacks("SECRET")
	}
	w.env = []string{"WORD=SECRET-0"}
	w.refuses(1, "lock", "--json").Says("401").Lacks("SECRET")
	w.env = []string{"WORD=SECRET-1"}
	w.locks("app 1.0.0", "--json").Lacks("SECRET")
	for _, file := range append(imagetest.Must(filepath.Glob(w.path(".outfit/modules/listings*/*"))), w.path("outfit.lock")) {
		if strings.Contains(w.read(strings.TrimPrefix(file, w.folder)), "SECRET") {
			t.Errorf("%s holds a credential", file)
		}
	}
	// With a warm cache they aren't even read.
	w.env = nil
	w.installs("app", "core 1.0.0")
}

// A KCL schema writes every field, with null for those that aren't set.
func TestDocumentsGeneratedFromASchemaAreRead(t *testing.T) {
	w := newWorld(t, ociKind)
	w.core.replace(`app 1.0.0 type: taskserv, description: "", author: null, license: MIT, homepage: null, repository: "git@example.com:a/app.git",
		tags: [], min_provisioning_version: null, dependencies: {}, requires: [], optional: null, provides: [app], conflicts: null,
		platforms: [linux/amd64, linux/arm64], os_support: [linux], arch_support: [], k8s_versions: null, health_checks: [], readiness_probe: null, phases: []`)
	w.core.keys = "type: core, enabled: true, priority: 100, cache_ttl: 3600, version: null"
	w.core.source = strings.Replace(w.core.source, "}}", `, auth_token_path: null, tls_enabled: true, insecure_skip_verify: false, platform: linux/amd64,
		media_type: application/vnd.kcl.package.v1+tar}, gitea: null, http: null, local: null}`, 1)
	w.core.source = strings.ReplaceAll(w.core.source, "\n\t\t", " ")
	w.on, w.rest = "app", "resolution: {strategy: latest, conflict_strategy: error, allow_prerelease: false, pin_versions: true, max_depth: 10}"
	w.installs("app", "replaced")
}
