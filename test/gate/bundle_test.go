package gate

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

type bundle struct {
	File, Digest string
	Size         int64
}

func (w *world) export(flags ...string) bundle {
	w.t.Helper()
	return clitest.Decode[bundle](w.outfit(append([]string{"bundle", "export", filepath.Join(w.t.TempDir(), "b"), "--json"}, flags...)...).Exits(0))
}

// site is a project with nothing but what bundles bring, and a gate of its own in the embedded store.
func (w *world) site() *world {
	return &world{t: w.t, project: w.project, folder: w.t.TempDir(), images: w.images, gate: slices.Clone(w.gate[:1])}
}

func (w *world) receive(b bundle, flags ...string) clitest.Result {
	return w.outfit(append([]string{"bundle", "import", b.File}, flags...)...)
}

func TestABundleBringsEveryPlatformAndSignatureAndIsJudgedAgain(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		signer := scannertest.NewSigner()
		root := w.publish("app", w.layout.Index(w.image(debian("a 1")), w.layout.Image("s390x", v1.ImageConfig{}, debian("a 1", "b 1"))))
		sbom := w.attach("app", w.referrer(root, "sbom"))
		w.signWithTag("app", signer, root)
		w.requireSignature("app", signer)
		whole, site := w.export(), w.site()
		site.requireSignature("app", signer)
		if w.registry != nil {
			site.registry = registrytest.Olareg(w.t)
			site.gate = append(site.gate, "registry: "+site.registry.Host+"/shop")
		}
		w.upstream.Take()
		site.receive(whole, "--digest", whole.Digest, "--json").Exits(0).Verdicts("accepted")
		if site.admitted("app", root); !site.refers(sbom, root) {
			w.t.Error("the SBOM stayed behind")
		}
		site.outfit("prune", "--yes").Exits(0)
		site.outfit("mirror", "--locked").Exits(0)
		site.outfit("advisories", "status").Says("Debian  1 record", "bundled from")

		stricter := w.site()
		stricter.advise("SAMPLE-2", "b")
		stricter.receive(whole).Exits(3).Says("SAMPLE-2", "the bundle is imported, but")
		stricter.notAdmitted("app", root)
		w.count(w.upstream.Take(), "", 0)

		w.advise("SAMPLE-2", "b")
		w.outfit("bundle", "export", w.path("refused")).Exits(3).Says("only admitted images")
		if _, err := os.Stat(w.path("refused")); err == nil {
			w.t.Error("a bundle was written")
		}
	})
}

func TestALaterBundleCarriesOnlyWhatChanged(t *testing.T) {
	w := newWorld(t, embedded)
	var feed bytes.Buffer
	imagetest.Feed(&feed, 20_000, nil)
	w.write("advisories/Debian.zip", feed.String())
	base := filler("base", 2<<20)
	w.publish("app", w.image(base, debian("a 1", "b 1")))
	first, site := w.export(), w.site()
	updated := w.update("app", w.image(base, debian("a 2", "b 1")))
	w.advise("SAMPLE-2", "a")
	second := w.export("--since", first.File)
	if second.Size > 100<<10 || first.Size < 2<<20+200<<10 {
		t.Errorf("the bundles have %d and %d bytes", first.Size, second.Size)
	}
	site.receive(second).Exits(2).Says("nothing was imported", first.Digest)
	site.receive(first).Exits(0)
	site.receive(second, "--locked").Exits(4)
	site.receive(second).Exits(0).Says("lock: ~ image app")
	site.admitted("app", updated)
	site.outfit("advisories", "status").Says("20000 records", "2 records")

	t.Log("going back to an earlier bundle doesn't bring back its advisories, even by way of another site")
	site.receive(first).Exits(3).Says("older than those of an earlier import", "SAMPLE-2")
	relay := w.site()
	relay.receive(first).Exits(0)
	site.receive(relay.export()).Exits(3).Says("SAMPLE-2")

	t.Log("a record that has gone from its source goes here too")
	w.remove("advisories/SAMPLE-2.json")
	w.advise("SAMPLE-3", "other")
	imagetest.Check(os.Rename(w.path("advisories/Debian.zip"), w.path("advisories/renamed.zip")))
	third := w.export("--since", second.File)
	site.receive(third).Exits(0)
	site.receive(third).Exits(0)
	site.outfit("advisories", "status").Says("20000 records", "2 records").Lacks("Debian.zip")
	site.receive(first).Exits(0)
	site.remove(".outfit/advisories")
	site.receive(third).Exits(2).Says("leaves out records", second.Digest)
}

func TestBundledAdvisoriesKeepTheirAgeAndStandInForTheirFeed(t *testing.T) {
	w := newWorld(t, embedded)
	w.publishFeed("other")
	feeds := registrytest.NewProxy(t, http.FileServer(http.Dir(w.path("feeds"))))
	w.gate = []string{"advisories: ['http://" + feeds.Host + "']"}
	aged := time.Now().Add(-30 * time.Minute)
	imagetest.Check(os.Chtimes(w.path("feeds/Debian/all.zip"), aged, aged))
	w.publish("app", w.image(debian("a 1")))
	whole, site := w.export(), w.site()
	feeds.Inject(registrytest.Refuse(http.StatusForbidden, "DENIED"))
	site.receive(whole).Exits(0)
	site.outfit("mirror").Exits(0).Says("the bundle's copy stands in")
	site.gate = []string{"advisories: []", "max_advisory_age: 40m"}
	site.outfit("mirror").Exits(0)
	site.gate[1] = "max_advisory_age: 20m"
	site.outfit("mirror", "--json").Exits(1).Verdicts("failed")
	site.gate = []string{"advisories: ['http://" + feeds.Host + "/other']"}
	site.outfit("mirror", "--offline", "--json").Exits(1).Verdicts("failed")

	site.gate = []string{"advisories: []"}
	index := imagetest.Must(filepath.Glob(site.path(".outfit/advisories/bundled-*")))[0]
	imagetest.Check(os.Truncate(index, 100))
	for range 2 {
		site.outfit("mirror").Exits(1).Says("import a whole bundle again")
	}
	site.receive(whole).Exits(0)
}

func TestADamagedOrUnexpectedBundleChangesNothing(t *testing.T) {
	w := newWorld(t, embedded)
	w.publish("app", w.image(filler("base", 1<<18), debian("a 1")))
	whole, site := w.export(), w.site()
	content, damaged := imagetest.Must(os.ReadFile(whole.File)), bundle{File: w.path("damaged")}
	copies := [][]byte{nil, []byte("not a bundle"), content[:len(content)/2], content[:len(content)-1], append(slices.Clone(content), 'x')}
	for _, at := range []int{20, len(content) / 2, len(content) - 1} {
		copies = append(copies, slices.Clone(content))
		copies[len(copies)-1][at] ^= 1
	}
	for _, spoilt := range copies {
		imagetest.WriteFile(damaged.File, spoilt)
		site.receive(damaged).Exits(2).Says("is damaged")
	}
	site.receive(whole, "--digest", idOf(debian()).String()).Exits(3).Says(whole.Digest)
	site.receive(whole, "--digest", "").Exits(2)
	if left := imagetest.Must(filepath.Glob(site.path("*/*"))); len(left) != 2 || imagetest.Must(filepath.Glob(site.path("*.lock"))) != nil {
		t.Errorf("beside the cache's lock and .gitignore, it left %v", left)
	}
}
