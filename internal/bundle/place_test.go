package bundle

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAnImportChangesOnlyFilesThatTheSiteHasNotEdited(t *testing.T) {
	folder := t.TempDir()
	staging := blob.Folder(t.TempDir())
	root := imagetest.Must(os.OpenRoot(folder))
	defer root.Close()
	var last map[string]file
	deliver := func(content string, names ...string) Placement {
		described := v1.Descriptor{Digest: digest.FromString(content), Size: int64(len(content))}
		imagetest.Check(staging.Put(described, strings.NewReader(content)))
		p := placer{root: root, placed: last, wanted: map[string]file{}}
		for _, name := range names {
			p.wanted[name] = file{Mode: 0o644, Digest: described.Digest}
		}
		imagetest.Check(p.plan())
		imagetest.Check(p.apply(staging))
		last = p.wanted
		return p.shown()
	}
	deliver("first", "updated", "edited", "dropped", "edited-and-dropped")
	for _, name := range []string{"edited", "edited-and-dropped", "own"} {
		imagetest.WriteFile(filepath.Join(folder, name), []byte("site"))
	}
	placement := deliver("second", "updated", "edited", "own", "new")

	got := map[string]string{}
	for _, entry := range imagetest.Must(os.ReadDir(folder)) {
		got[entry.Name()] = string(imagetest.Must(root.ReadFile(entry.Name())))
	}
	want := map[string]string{"updated": "second", "new": "second", "edited": "site", "edited-and-dropped": "site", "own": "site"}
	if !maps.Equal(got, want) || !slices.Equal(placement.Kept, []string{"edited", "own"}) {
		t.Errorf("the site has %v, and was told %+v", got, placement)
	}
}

func TestOnlyABundleThatOmitsAPlatformHasTheNewerFormat(t *testing.T) {
	whole := gate.Exported{Name: "a"}
	partial := gate.Exported{Name: "b", Omitted: []digest.Digest{digest.FromString("")}}
	if got := formatFor([]gate.Exported{whole}); got != 1 {
		t.Errorf("a whole one has format %d", got)
	}
	if got := formatFor([]gate.Exported{whole, partial}); got != 2 {
		t.Errorf("a partial one has format %d", got)
	}
}
