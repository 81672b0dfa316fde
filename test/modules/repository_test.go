package modules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// kind starts a repository.
type kind struct {
	name  string
	start func(*repository)
}

// repository is a real one, behind a proxy.
type repository struct {
	*registrytest.Proxy
	world *world
	// source and keys are for outfit.yaml.
	name, source, keys string
	// served is a web server's folder, or where a git server's repositories are pushed to.
	served   string
	registry *registrytest.Registry
	// send publishes a folder in the usual way. force puts it there whatever the version held before.
	send, force func(name, version, folder string)
}

// module writes a folder whose module installs a note at /<name>. release is "NAME VERSION", and then any keys.
func (r *repository) module(release, note string) (name, version, folder string) {
	parts := append(strings.SplitN(release, " ", 3), "")
	name, version, folder = parts[0], parts[1], r.world.t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, "files", "note"), []byte(note))
	imagetest.WriteFile(filepath.Join(folder, "module.yaml"), fmt.Appendf(nil,
		"{name: %s, version: %s, install: [{id: note, type: file, path: /%[1]s, source: files/note}], %[3]s}", name, version, parts[2]))
	return name, version, folder
}

// publish adds releases, whose notes are "REPOSITORY VERSION".
func (r *repository) publish(releases ...string) {
	for _, release := range releases {
		r.send(r.module(release, r.name+" "+strings.Fields(release)[1]))
	}
}

// replace changes what a published version holds, as no tool of ours would.
func (r *repository) replace(release string) { r.force(r.module(release, "replaced")) }

// fail makes every request fail in a way that isn't retried.
func (r *repository) fail() { r.Inject(registrytest.Refuse(http.StatusNotImplemented, "UNSUPPORTED")) }

func (r *repository) sendWithOutfit(to string) func(_, _, folder string) {
	return func(_, _, folder string) {
		// From another folder, as another person would, so that the project's cache isn't told.
		clitest.Show(r.world.t, clitest.Outfit(r.world.t, folder, nil, "module", "publish", ".", "--to", to)).Exits(0)
	}
}

func packed(folder string) []byte {
	var out bytes.Buffer
	imagetest.Must(pack.Pack(&out, folder, nil))
	return out.Bytes()
}

func registryKind(name string, start func(registrytest.Owner) *registrytest.Registry) kind {
	return kind{name, func(r *repository) {
		registry := start(r.world.t)
		r.Proxy, r.source = registry.Proxy, fmt.Sprintf("{type: oci, oci: {registry: %q, namespace: modules}}", registry.Host)
		r.registry, r.send = registry, r.sendWithOutfit("oci://"+registry.Host+"/modules")
		r.force = func(name, version, folder string) {
			ctx, to := r.world.t.Context(), registry.Repository("modules/"+name)
			layer := imagetest.Must(oras.PushBytes(ctx, to, "application/vnd.kcl.package.v1+tar", packed(folder)))
			manifest := imagetest.Must(oras.PackManifest(ctx, to, oras.PackManifestVersion1_1, "application/vnd.example", oras.PackManifestOptions{Layers: []v1.Descriptor{layer}}))
			imagetest.Check(to.Tag(ctx, manifest, version))
		}
	}}
}

var web = kind{"http", func(r *repository) {
	served := r.world.t.TempDir()
	r.served = served
	imagetest.WriteFile(filepath.Join(served, "index.json"), []byte(`{"index": 1, "modules": {}}`))
	r.Proxy = registrytest.NewProxy(r.world.t, http.FileServer(http.Dir(served)))
	r.source, r.send = fmt.Sprintf(`{type: http, http: {url: "http://%s"}}`, r.Host), r.sendWithOutfit("http-layout:"+served)
	r.force = func(name, version, folder string) { r.serveArchive(name, version, packed(folder)) }
}}

// serveArchive lists any bytes in a web server's index, and keeps the rest of their entry.
func (r *repository) serveArchive(name, version string, content []byte) {
	var index struct {
		Index   int                                              `json:"index"`
		Modules map[string]map[string]map[string]json.RawMessage `json:"modules"`
	}
	file, id := filepath.Join(r.served, "index.json"), digest.FromBytes(content)
	imagetest.Check(json.Unmarshal(imagetest.Must(os.ReadFile(file)), &index))
	entry := index.Modules[name][version]
	entry["archive"], entry["digest"] = fmt.Appendf(nil, "%q", id.Encoded()), fmt.Appendf(nil, "%q", id)
	imagetest.WriteFile(filepath.Join(r.served, id.Encoded()), content)
	imagetest.WriteFile(file, imagetest.Must(json.Marshal(index)))
}
