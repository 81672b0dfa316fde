package gate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const always = registrytest.Always

func TestABusyRegistryIsWaitedForAndThatIsSaid(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		layer := filler("layer", 1<<20)
		app := w.publish("app", w.image(debian("a 1"), layer))
		w.upstream.Inject(registrytest.Both(
			registrytest.On("^GET .*/manifests/", 1, registrytest.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "1")),
			registrytest.On(downloadOf(layer), 2, registrytest.Refuse(http.StatusBadGateway, "UNKNOWN"))))
		w.registry.Inject(registrytest.Both(
			registrytest.On(uploadOf(layer), 2, registrytest.Refuse(http.StatusServiceUnavailable, "UNKNOWN")),
			registrytest.On("^PUT .*/manifests/", 1, registrytest.Drop)))
		w.outfit("mirror").Exits(0).Says(w.upstream.Host+" answered 429 Too Many Requests; waiting 1s, as it asks", "502 Bad Gateway; trying again")
		w.admitted("app", app)
		w.count(w.upstream.Take(), downloadOf(layer), 2+1) // the uploads started again without it
	})
}

func TestAWaitPastFiveMinutesStopsWithTheWorkSoFarKept(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		early, late := debian("a 1"), filler("late", 100)
		w.local("elsewhere", w.image(debian("b 1")))
		app := w.publish("app", w.image(early, late))
		refuse := registrytest.Refuse(http.StatusTooManyRequests, "TOOMANYREQUESTS", "Retry-After", "21600")
		w.upstream.Inject(registrytest.On(downloadOf(late), always, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			w.await("the other layer", func() bool { return w.has("candidates/app", v1.Descriptor{Digest: idOf(early)}) })
			refuse(rw, r, next)
		}))
		w.outfit("mirror", "--json").Exits(1).Verdicts("failed", "accepted").Says("past the limit of 5 minutes", "what was fetched is kept")
		w.count(w.upstream.Take(), downloadOf(late), 1)
		w.upstream.Inject(nil)
		w.outfit("mirror").Exits(0)
		w.count(w.upstream.Take(), "^GET .*/blobs/", 1)
		w.admitted("app", app)
	})
}

func TestABrokenDownloadResumes(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		ranged, whole := filler("ranged", 1<<20), filler("whole", 1<<20)
		app := w.publish("app", w.image(debian("a 1"), ranged, whole))
		w.upstream.Inject(registrytest.Both(
			registrytest.On(downloadOf(whole), always, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				r.Header.Del("Range") // as a registry that doesn't know ranges
				next.ServeHTTP(rw, r)
			}),
			registrytest.Both(
				registrytest.On(downloadOf(ranged), 1, registrytest.Midway(300_000, registrytest.Drop)),
				registrytest.On(downloadOf(whole), 1, registrytest.Midway(300_000, registrytest.Drop)))))
		w.outfit("mirror").Exits(0).Says("broke off a download; trying again")
		w.admitted("app", app)
		requests := w.upstream.Take().Matching(downloadOf(ranged))
		if w.count(requests, "bytes=300000-$", 1); requests.Sent() != int64(len(ranged.Content)) {
			w.t.Errorf("%d bytes were sent of a layer of %d", requests.Sent(), len(ranged.Content))
		}
	})
}

func TestABlobThatVanishesBeforeItsManifestIsUploadedAgain(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		layer := debian("a 1")
		app := w.publish("app", w.image(layer))
		vanish := func(repository string) registrytest.Fault {
			return registrytest.On("^PUT /v2/shop/"+repository+"/manifests/", 1, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				w.lose(layer, repository)
				next.ServeHTTP(rw, r)
			})
		}
		w.registry.Inject(registrytest.Both(vanish("candidates/app"), vanish("mirror/app")))
		w.outfit("mirror").Exits(0)
		w.admitted("app", app)
		w.count(w.gateRequests(), uploadOf(layer), 2)
	})
}

func TestWhereMountsAreRefusedBlobsAreUploadedFromTheRegistryItself(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		ignore := func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.RawQuery = ""
			next.ServeHTTP(rw, r)
		}
		for name, refusal := range map[string]registrytest.Fault{"ignored": ignore, "denied": registrytest.Refuse(http.StatusForbidden, "DENIED")} {
			layer := filler(name, 1<<20)
			w.registry.Inject(registrytest.On("^POST .*mount=", always, refusal))
			one, two := w.publish(name+"-1", w.image(debian("a 1"), layer)), w.publish(name+"-2", w.image(debian("a 2"), layer))
			w.outfit("mirror").Exits(0)
			w.admitted(name+"-1", one)
			w.admitted(name+"-2", two)
			w.count(w.upstream.Take(), downloadOf(layer), 1)
			w.count(w.gateRequests(), uploadOf(layer), 4)
		}
	})
}

func TestARegistryThatRefusesATypeOrChangesADigestIsNamed(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		app := w.publish("app", w.image(imagetest.Zstd(imagetest.Tar(imagetest.Debian("a 1")...))))
		w.registry.Inject(registrytest.On("^PUT .*/manifests/", always, registrytest.Refuse(http.StatusUnsupportedMediaType, "MANIFEST_INVALID")))
		w.outfit("mirror").Exits(1).Says(w.registry.Host+" refuses the manifest", v1.MediaTypeImageLayerZstd, "Outfit converts nothing")
		w.count(w.gateRequests(), "^PUT .*/manifests/", 1)

		w.registry.Inject(registrytest.On("^PUT .*/mirror/app/manifests/1$", always, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			rewritten := " " + string(imagetest.Must(io.ReadAll(r.Body)))
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(rewritten)), int64(len(rewritten))
			next.ServeHTTP(httptest.NewRecorder(), r)
			rw.WriteHeader(http.StatusCreated)
		}))
		w.outfit("mirror").Exits(1).Says(fmt.Sprintf("promoting it failed: %s/shop/mirror/app took %s, but doesn't give that digest back", w.registry.Host, app.Digest))
		w.registry.Inject(nil)
		w.outfit("mirror").Exits(0)
		w.admitted("app", app)
	})
}

func TestReferrersThatCannotBeListedFailTheImage(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		app := w.publish("app", w.image(debian("a 1")))
		w.upstream.Inject(registrytest.On(`/manifests/sha256-.*\.sig`, always, registrytest.Refuse(http.StatusBadRequest, "UNKNOWN")))
		w.outfit("mirror").Exits(1).Says("its signatures and other referrers")
		w.notAdmitted("app", app)

		w.t.Log("but an odd refusal of the API only means that the fallback tag is used")
		sbom := w.referrer(app, "sbom")
		w.upstream.Push(w.layout, w.layout.Index(sbom), "app", "sha256-"+app.Digest.Encoded())
		w.upstream.Inject(registrytest.On("/referrers/", always, registrytest.Refuse(http.StatusMethodNotAllowed, "UNSUPPORTED")))
		if w.outfit("mirror").Exits(0); !w.refers(sbom, app) {
			w.t.Error("the SBOM stayed behind")
		}

		w.t.Log("and forbidding a tag is how some registries say that they lack it")
		w.publish("other", app)
		w.upstream.Inject(registrytest.On("/manifests/sha256-", always, registrytest.Refuse(http.StatusForbidden, "DENIED")))
		w.outfit("mirror").Exits(0).Says("/other forbids asking for signatures")
	})
}

func TestAGateRegistryThatIsDownStopsNewImagesButNoUnrelatedChange(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		w.publish("app", w.image(debian("a 1")))
		w.onANode()
		w.outfit("apply", "--yes").Exits(0)
		w.registry.Inject(registrytest.Refuse(http.StatusForbidden, "DENIED"))
		w.remove("node/unpacked")
		w.outfit("apply", "--yes").Exits(0).Says("warning: image m/i failed", "repaired")
		w.rest = "nodes: {here: {local: true, root: node, modules: [m]}, new: {local: true, root: new, modules: [m]}}\n"
		w.outfit("apply", "--yes").Exits(1).Says("no node was changed")
	})
}
