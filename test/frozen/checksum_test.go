package frozen

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// hostsSuffix follows a version in the name of its second fixture, which was taken from real hosts.
const hostsSuffix = "-hosts"

// listingDigests names the fixtures, and pins each one's listing, which pins its files. Lines are only ever added.
var listingDigests = map[string]digest.Digest{
	"0.1.0":       "sha256:2e6aec7a1b432da26f709fac92ce6c388b106a68421f69d57940391a3ee8606f",
	"0.1.0-hosts": "sha256:47877b6697d41d7bc3fd8731b538217e3867bf48c634ec4bd9f3202b23246d20",
}

func versions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(listingDigests)), func(name string) bool { return strings.HasSuffix(name, hostsSuffix) })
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
