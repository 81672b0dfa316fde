package frozen

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/imagetest"
)

// listingDigests names the versions, and pins each one's listing, which pins its files. Lines are only ever added.
var listingDigests = map[string]digest.Digest{
	"0.1.0": "sha256:7d9aac3bfc302fcda83609591bde7988ddc63d0a37c66a66c825a7419ddead48",
}

func TestNoFrozenFileHasChanged(t *testing.T) {
	for version, want := range listingDigests {
		fixture := filepath.Join("testdata", version)
		listing := string(imagetest.Must(os.ReadFile(filepath.Join(fixture, listingFile))))
		if digest.FromString(listing) != want {
			t.Errorf("the listing of %s was edited", version)
		}
		if diff := cmp.Diff(listing, load(fixture).listing()); diff != "" {
			t.Errorf("files of %s were edited, but users have them as they were:\n%s", version, diff)
		}
	}
}

func TestEveryFixtureIsTested(t *testing.T) {
	for _, found := range imagetest.Must(os.ReadDir("testdata")) {
		if found.IsDir() && listingDigests[found.Name()] == "" {
			t.Errorf("listingDigests lacks %s", found.Name())
		}
	}
}
