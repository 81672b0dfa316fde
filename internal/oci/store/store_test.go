package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/registry"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// fixture is a store, and a layout that stands for upstream.
type fixture struct {
	Store
	t        *testing.T
	layout   imagetest.Layout
	local    *Embedded
	registry *registrytest.Registry
	fetches  atomic.Int64
}

func newEmbedded(t *testing.T) *fixture {
	local := imagetest.Must(OpenEmbedded(t.TempDir()))
	return &fixture{Store: local, t: t, layout: imagetest.Layout(t.TempDir()), local: local}
}

func newRemote(t *testing.T) *fixture {
	f := newEmbedded(t)
	f.registry = registrytest.Olareg(t)
	pool := registry.NewPool(registry.Options{Logins: registry.Logins{}, Say: func(line string) { t.Log(line) }})
	f.Store = NewRemote(f.registry.Host, pool, f.local.Blobs, imagetest.Must(kvcache.Open(filepath.Join(t.TempDir(), "memo"))))
	return f
}

func onEachStore(t *testing.T, test func(*fixture)) {
	t.Run("embedded", func(t *testing.T) { test(newEmbedded(t)) })
	t.Run("remote", func(t *testing.T) { test(newRemote(t)) })
}

var sharedLayer = imagetest.Plain(imagetest.Tar("shared=yes"))

// image has three blobs, of which one is sharedLayer.
func (f *fixture) image(name string) v1.Descriptor {
	return f.layout.Image("amd64", v1.ImageConfig{}, sharedLayer, imagetest.Plain(imagetest.Tar("name="+name)))
}

// graph keeps an image's manifests in the embedded store's folder, as a Store requires.
func (f *fixture) graph(root v1.Descriptor, children oci.Children) oci.Graph {
	upstream := blob.Folder(f.layout)
	nodes := imagetest.Must(oci.SomeNodes(upstream.Read, root.Digest, children))
	for _, node := range nodes {
		imagetest.Check(f.local.Blobs.Adopt(upstream, node.Descriptor.Digest))
	}
	return oci.Graph{Image: nodes}
}

func (f *fixture) put(place Place, b v1.Descriptor) error {
	return f.Put(f.t.Context(), place, b, func() (*blob.Download, error) {
		f.fetches.Add(1)
		download := imagetest.Must(f.local.Blobs.Receive(f.t.Context(), b, imagetest.Must(os.Open(f.layout.BlobPath(b.Digest))), io.Discard))
		f.t.Cleanup(func() { imagetest.Check(download.Close()) })
		return download, nil
	})
}

func entryOf(area Area, graph oci.Graph) Entry {
	return Entry{Place: Place{area, "app"}, Digest: graph.Root().Digest}
}

func (f *fixture) store(entry Entry, graph oci.Graph) error {
	for _, b := range graph.Blobs() {
		if err := f.put(entry.Place, b); err != nil {
			return err
		}
	}
	return f.PutManifests(f.t.Context(), entry, graph)
}

func (f *fixture) expectIn(graph oci.Graph, want Area) {
	f.t.Helper()
	if got := imagetest.Must(f.Find(f.t.Context(), entryOf("", graph))); got != want {
		f.t.Fatalf("the image is in %q, want %q", got, want)
	}
}

func (f *fixture) wholeInMirror(graph oci.Graph) bool {
	return imagetest.Must(f.Whole(f.t.Context(), entryOf(Mirror, graph), graph, true))
}

func TestAnImageIsListedOnlyOnceItIsWhole(t *testing.T) {
	onEachStore(t, func(f *fixture) {
		graph := f.graph(f.layout.Index(f.image("a")), oci.AllChildren)
		candidate := entryOf(Candidates, graph)
		imagetest.Check(f.put(candidate.Place, graph.Blobs()[0]))
		if err := f.PutManifests(f.t.Context(), candidate, graph); !errors.Is(err, registry.ErrIncomplete) {
			f.t.Fatalf("with no layers: %v", err)
		}
		f.expectIn(graph, "")
		imagetest.Check(f.store(candidate, graph))
		f.expectIn(graph, Candidates)
		imagetest.Check(f.store(candidate.In(Mirror), graph))
		f.expectIn(graph, Mirror)
		if !f.wholeInMirror(graph) || f.fetches.Load() != 3 {
			f.t.Errorf("it isn't whole, or its 3 blobs took %d downloads", f.fetches.Load())
		}
	})
}

func TestABlobThatIsNotWhatItsDigestSaysIsNotStored(t *testing.T) {
	onEachStore(t, func(f *fixture) {
		b := f.layout.Blob(v1.MediaTypeImageLayer, []byte("right"))
		imagetest.WriteFile(f.layout.BlobPath(b.Digest), []byte("wrong"))
		place := Place{Candidates, "app"}
		if f.put(place, b) == nil {
			f.t.Error("it was taken")
		}
		if _, err := imagetest.Must(f.Open(f.t.Context(), place)).Blob(f.t.Context(), b); !errors.Is(err, oci.ErrNotFound) {
			f.t.Errorf("reading it back: %v", err)
		}
	})
}

func TestRemovingAnImageSparesWhatAnotherShares(t *testing.T) {
	onEachStore(t, func(f *fixture) {
		shared := f.image("shared")
		going := f.graph(f.layout.Index(shared, f.image("going")), oci.AllChildren)
		staying := f.graph(f.layout.Index(shared), oci.AllChildren)
		for _, graph := range []oci.Graph{going, staying} {
			imagetest.Check(f.store(entryOf(Mirror, graph), graph))
		}
		imagetest.Check(f.Remove(f.t.Context(), entryOf(Mirror, going), going, map[digest.Digest]bool{shared.Digest: true}))
		f.expectIn(going, "")
		entries := imagetest.Must(f.Entries(f.t.Context(), []string{"app"}))
		if !slices.Equal(entries, []Entry{entryOf(Mirror, staying)}) || !f.wholeInMirror(staying) {
			f.t.Errorf("the store lists %v, or has lost a part of that", entries)
		}
	})
}

// docker-registry hides a blob while its link is written again, and would refuse a sibling's manifest in that moment.
func TestImagesOfOneRepositoryLinkASharedBlobOnce(t *testing.T) {
	f := newRemote(t)
	var graphs []oci.Graph
	for n := range 4 {
		graphs = append(graphs, f.graph(f.image(strconv.Itoa(n)), oci.AllChildren))
	}
	for _, area := range []Area{Candidates, Mirror} {
		imagetest.Check(parallel.Each(graphs, len(graphs), func(graph oci.Graph) error { return f.store(entryOf(area, graph), graph) }))
		pattern := "^(PUT.*digest|POST.*mount)=.*" + sharedLayer.DiffID.Encoded()
		if links := f.registry.Take().Matching(pattern); len(links) != 1 {
			t.Errorf("%s was given the layer %d times:\n%s", area, len(links), links)
		}
	}
}

func TestEachPlaceListsOnlyThePlatformsThatItWasGiven(t *testing.T) {
	f := newEmbedded(t)
	root := f.layout.Official(v1.ImageConfig{}, sharedLayer).Index
	on := func(architecture string) oci.Graph {
		return f.graph(root, oci.Selection{oci.Linux(architecture)}.Children)
	}
	imagetest.Check(f.store(entryOf(Mirror, on("386")), on("386")))
	imagetest.Check(f.store(entryOf(Mirror, on("s390x")), on("s390x")))
	imagetest.Check(f.store(entryOf(Candidates, on("riscv64")), on("riscv64")))

	reopened := imagetest.Must(OpenEmbedded(string(f.local.Blobs)))
	f.Store = reopened
	if !f.wholeInMirror(on("386")) || !f.wholeInMirror(on("s390x")) {
		t.Error("the mirror has lost a platform")
	}
	if f.wholeInMirror(on("riscv64")) {
		t.Error("a candidate's platform passes for the mirror's, since its blobs are in the folder")
	}
	const indexAndTwoWithAttestations = 5
	if nodes := imagetest.Must(reopened.Reachable(imagetest.Must(reopened.Tags(Place{Mirror, "app"})))); len(nodes) != indexAndTwoWithAttestations {
		t.Errorf("the mirror's tags lead to %d manifests", len(nodes))
	}
}

func TestTheFormatIsRaisedOnlyForAPartialImageAndANewerOneIsRefused(t *testing.T) {
	f := newEmbedded(t)
	root := f.layout.Official(v1.ImageConfig{}, sharedLayer).Index
	var index string
	for _, c := range []struct {
		children oci.Children
		format   string
	}{{oci.Selection{}.Children, "2"}, {oci.AllChildren, "1"}} {
		graph := f.graph(root, c.children)
		imagetest.Check(f.store(entryOf(Mirror, graph), graph))
		index = string(imagetest.Must(os.ReadFile(f.local.index.path())))
		if !strings.Contains(index, `"dev.outfit.store": "`+c.format) {
			t.Errorf("want format %s:\n%s", c.format, index)
		}
	}
	imagetest.WriteFile(f.local.index.path(), []byte(strings.Replace(index, `store": "1`, `store": "3`, 1)))
	if _, err := OpenEmbedded(string(f.local.Blobs)); err == nil || fault.KindOf(err) != fault.Invalid {
		t.Errorf("format 3: %v", err)
	}
}
