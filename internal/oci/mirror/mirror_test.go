package mirror

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/oci/upstream"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// newCopier returns one that copies into an embedded store.
func newCopier(t *testing.T) *Copier {
	local := imagetest.Must(store.OpenEmbedded(t.TempDir()))
	return New(Config{
		Target:     local,
		Local:      local,
		Memo:       imagetest.Must(kvcache.Open(filepath.Join(t.TempDir(), "memo"))),
		Upstreams:  upstream.NewPool(upstream.Options{}),
		Progress:   progress.NewLines(io.Discard),
		Transfers:  make(parallel.Slots, 2),
		Redelivery: make(parallel.Slots, 1),
	})
}

func pinnedIn(layout imagetest.Layout, root v1.Descriptor, architecture string) Pinned {
	layout.Tag("1", root)
	pinned := NewPinned("app", root.Digest)
	pinned.Source = &oci.Source{Transport: oci.Layout, Location: string(layout)}
	pinned.Selection = oci.Selection{oci.Linux(architecture)}
	return pinned
}

func stored(t *testing.T, c *Copier, pinned Pinned) Image {
	return imagetest.Must(c.Store(t.Context(), imagetest.Must(c.Plan(t.Context(), pinned))))
}

func imageFor(layout imagetest.Layout, architecture string) v1.Descriptor {
	return layout.Image(architecture, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("for="+architecture)))
}

func TestAChildIsJudgedByItsContentUnlessTheIndexTellsTheTruth(t *testing.T) {
	for name, c := range map[string]struct {
		stated       *v1.Platform
		allPlatforms bool
		want         string
	}{
		"honest":              {&v1.Platform{OS: "linux", Architecture: "s390x"}, false, "linux/amd64"},
		"honest and copied":   {&v1.Platform{OS: "linux", Architecture: "s390x"}, true, "linux/amd64"},
		"unknown":             {&v1.Platform{OS: "unknown", Architecture: "unknown"}, false, "linux/amd64, linux/s390x"},
		"unstated":            {nil, false, "linux/amd64, linux/s390x"},
		"lying":               {&v1.Platform{OS: "windows", Architecture: "amd64"}, false, "linux/amd64"},
		"lying but is copied": {&v1.Platform{OS: "windows", Architecture: "amd64"}, true, "linux/amd64, linux/s390x"},
	} {
		layout := imagetest.Layout(t.TempDir())
		other := imageFor(layout, "s390x")
		other.Platform = c.stated
		pinned := pinnedIn(layout, layout.Index(imageFor(layout, "amd64"), other), "amd64")
		pinned.AllPlatforms = c.allPlatforms
		image := stored(t, newCopier(t), pinned)
		if got := oci.JoinPlatforms(oci.PlatformsOf(image.Platforms)); got != c.want || len(image.Platforms)+len(image.Skipped) != 2 {
			t.Errorf("%s: it judges %s and skips %v, want it to judge %s", name, got, image.Skipped, c.want)
		}
	}
}

func TestOnlyAStoredImageCanBePromoted(t *testing.T) {
	layout := imagetest.Layout(t.TempDir())
	pinned := pinnedIn(layout, imageFor(layout, "amd64"), "amd64")
	c := newCopier(t)
	if _, err := c.Promote(t.Context(), imagetest.Must(c.Plan(t.Context(), pinned))); err == nil {
		t.Error("an image went straight from upstream to the mirror")
	}
	imagetest.Must(c.Promote(t.Context(), stored(t, c, pinned)))
	pinned.Source = nil
	if !imagetest.Must(c.Plan(t.Context(), pinned)).InMirror() {
		t.Error("without its upstream, it isn't found in the mirror")
	}
}

func TestAPlatformThatIsAddedLaterBringsItsSignature(t *testing.T) {
	layout := imagetest.Layout(t.TempDir())
	children := []v1.Descriptor{imageFor(layout, "amd64"), imageFor(layout, "s390x")}
	for _, child := range children {
		signature := layout.Manifest(layout.Blob(v1.MediaTypeEmptyJSON, []byte("{}")), layout.Blob("application/json", []byte(child.Digest)))
		layout.Tag(strings.Replace(child.Digest.String(), ":", "-", 1)+".sig", signature)
	}
	root := layout.Index(children...)
	c := newCopier(t)
	for _, child := range slices.Concat(children, children) {
		attachments := stored(t, c, pinnedIn(layout, root, child.Platform.Architecture)).Graph.Attachments
		if len(attachments) != 1 || attachments[0].Subject != child.Digest {
			t.Errorf("%s came with %v", child.Platform.Architecture, attachments)
		}
	}
}
