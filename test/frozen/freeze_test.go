package frozen

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
	"sigs.k8s.io/yaml"

	"github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

var freeze = flag.String("freeze", "", "write the fixture of this `version`, which must be Outfit's own")

// siteToFreeze returns a copy of some inputs, at the birthplace.
func siteToFreeze(t *testing.T, suffix, inputs string) *site {
	if *freeze == "" {
		t.Skip("it runs only with -freeze VERSION")
	}
	if _, err := os.Stat(filepath.Join("testdata", *freeze+suffix)); err == nil || listingDigests[*freeze+suffix] != "" {
		t.Fatalf("%s is frozen already, and is never written again", *freeze+suffix)
	}
	if *freeze != version.Outfit {
		t.Fatalf("this is Outfit %s, which can't speak for %s", version.Outfit, *freeze)
	}
	if err := os.Mkdir(birthplace, 0o700); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, birthplace)
	t.Cleanup(func() { s.remove(".") })
	imagetest.Check(os.CopyFS(s.folder, os.DirFS(inputs)))
	return s
}

func saveFixture(all tree, suffix string) {
	all.save(filepath.Join("testdata", *freeze+suffix))
	fmt.Printf("Add to listingDigests:\n\t%q: %q,\n", *freeze+suffix, digest.FromString(all.listing()))
}

func TestFreezeProjects(t *testing.T) {
	s := siteToFreeze(t, "", "inputs")
	registry := s.serve()
	s.pushBaseImage(registry)
	s.publishModules(registry)
	s.releaseTwice()
	s.renderDeclarations()
	s.killInMidRelease()
	encodeResource[v1alpha1.MirroredImage](s, "kubernetes/mirroredimage")
	encodeResource[v1alpha1.NodeVersion](s, "kubernetes/nodeversion")
	s.encodeUpgrade()

	// The commands change the site, and tests will run them on it as it is now.
	all := capture(s.folder).described()
	s.proxy = noProxy
	for _, c := range s.commands() {
		all = append(all, entry{fileKind, 0o644, c.document, []byte(s.outfit(c.project, c.args...).Exits(c.code).Stdout)})
	}
	saveFixture(all, "")
}

// pushBaseImage gives both platforms one layer, so that the nodes' files suit a machine of either.
func (s *site) pushBaseImage(registry *registrytest.Registry) {
	layout, layer := imagetest.Layout(s.path("every-key/layout")), imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("libdemo 1.0-1"), "usr/lib/libdemo.so=made up")...))
	index := layout.Index(layout.Image("amd64", v1.ImageConfig{}, layer), layout.Image("arm64", v1.ImageConfig{}, layer))
	layout.Tag("1", index)
	registry.Push(layout, index, "base", "1")
}

// publishModules keeps what the registry was given as an OCI layout.
func (s *site) publishModules(registry *registrytest.Registry) {
	s.shop("module", "publish", s.path("unpublished/motd"), "--to", "http-layout:"+s.path("web-server"))
	s.shop("module", "publish", s.path("unpublished/issue"), "--to", "registry")
	layout := imagetest.Must(oci.New(s.path("registry")))
	imagetest.Must(oras.Copy(s.t.Context(), registry.Repository(issueRepository), issueTag, layout, issueTag, oras.DefaultCopyOptions))
	s.remove("unpublished")
}

func (s *site) releaseTwice() {
	s.shop("advisories", "import", s.path("every-key/advisories"))
	s.supplySecrets()
	s.shop("apply", "--yes")
	imagetest.Check(os.Mkdir(s.path("bundles"), 0o700))
	s.write("bundles/first.json", s.shop("bundle", "export", s.path("bundles/first.bundle"), "--json").Stdout)
	s.outfit("disconnected", "bundle", "import", "bundles/first.bundle").Exits(0)
	s.remove("disconnected/.outfit/packages") // a cache, of which the shop has one
	s.changeEdition("first", "second")
	s.shop("apply", "--yes")
	s.write("bundles/second.json", s.shop("bundle", "export", s.path("bundles/second.bundle"), "--since", s.path("bundles/first.bundle"), "--json").Stdout)
}

func (s *site) renderDeclarations() {
	_, publicKey, _ := strings.Cut(s.read(adminKey), "public key: ")
	s.write("every-key/outfit.yaml", s.read("every-key/outfit.yaml")+"admins: ["+strings.Fields(publicKey)[0]+"]\n")
	s.write("declarations/core.json", s.outfit("every-key", "render", "core").Exits(0).Stdout)
	s.write("declarations/web.json", s.shop("render", "web").Stdout)
	s.remove("every-key/.outfit")
}

func (s *site) killInMidRelease() {
	s.outfit("interrupted", "apply", "--yes").Exits(0)
	s.replace("interrupted/outfit.yaml", "edition: first", "edition: second")
	s.write("interrupted/node/fuse", "")
	s.outfit("interrupted", "apply", "--yes").Exits(-1)
	// One is 256 KiB of noise, and the other names this machine's boot.
	s.remove("interrupted/node/var/lib/outfit/reserve")
	s.remove("interrupted/node/var/lib/outfit/running")
}

// encodeResource replaces NAME.yaml with NAME.json, as today's type writes it.
func encodeResource[T customResource](s *site, name string) {
	var resource T
	imagetest.Check(yaml.UnmarshalStrict([]byte(s.read(name+".yaml")), &resource))
	s.write(name+".json", encode(resource))
	s.remove(name + ".yaml")
}
