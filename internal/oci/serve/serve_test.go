package serve

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/store"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOnlyWhatTheMirrorListsIsServedThoughTheFolderHasMore(t *testing.T) {
	folder := t.TempDir()
	image := imagetest.Layout(folder).Official(v1.ImageConfig{}, imagetest.Plain(imagetest.Tar("a=b")))
	embedded := imagetest.Must(store.OpenEmbedded(folder))
	registry := New(embedded, func(warning string) { t.Error(warning) })
	served := func() []string {
		var found string
		for _, content := range image.Content {
			for _, id := range content {
				for _, path := range []string{"/v2/app/manifests/", "/v2/app/blobs/"} {
					answer := httptest.NewRecorder()
					registry.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path+id.String(), nil))
					if answer.Code == http.StatusOK {
						found += id.String()
					}
				}
			}
		}
		return image.PlatformsIn(found)
	}
	for _, step := range []struct {
		area         store.Area
		architecture string
		want         []string
	}{
		{store.Candidates, "riscv64", nil},
		{store.Mirror, "386", []string{"linux/386"}},
		{store.Mirror, "s390x", []string{"linux/386", "linux/s390x"}},
	} {
		nodes := imagetest.Must(oci.SomeNodes(embedded.Blobs.Read, image.Index.Digest, oci.Selection{oci.Linux(step.architecture)}.Children))
		entry := store.Entry{Place: store.Place{Area: step.area, Name: "app"}, Digest: image.Index.Digest, Tag: "1"}
		imagetest.Check(embedded.PutManifests(t.Context(), entry, oci.Graph{Image: nodes}))
		if got := served(); !slices.Equal(got, step.want) {
			t.Errorf("with %s in %s, it serves %v", step.architecture, step.area, got)
		}
	}
}
