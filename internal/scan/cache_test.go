package scan

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var lower, upper, other = digest.FromString("lower"), digest.FromString("upper"), digest.FromString("other")

func TestTheCacheKeepsThingsExactlyOrNotAtAll(t *testing.T) {
	cache, chain := Cache(t.TempDir()), []digest.Digest{lower, upper}
	entries := []string{debian, status + one, "not-utf8-\xff.jar=garbage", "tool=\x7fELF"}
	index, inventory := indexOf(t, entries...), inventoryOf(t, entries)
	imagetest.Check(cache.Put(lower, index))
	imagetest.Check(cache.PutInventory(chain, inventory))
	kept, _ := cache.Inventory(chain)
	if diff := cmp.Diff(index, cache.Get(lower)) + cmp.Diff(inventory, kept); diff != "" || !cache.Has(lower) || cache.Has(upper) {
		t.Errorf("has %t and %t\n%s", cache.Has(lower), cache.Has(upper), diff)
	}
	if _, found := cache.Inventory([]digest.Digest{upper, lower}); found {
		t.Error("the layers' order didn't count")
	}
	for path, isUsed := range map[string]func() bool{
		cache.indexPath(lower):     func() bool { return cache.Get(lower) != nil },
		cache.inventoryPath(chain): func() bool { _, found := cache.Inventory(chain); return found },
	} {
		stored := imagetest.Must(os.ReadFile(path))
		for i := 0; i < len(stored); i += 37 {
			if imagetest.WriteFile(path, stored[:i]); isUsed() {
				t.Errorf("%s was used when cut at %d", path, i)
			}
			stored[i] ^= 1
			if imagetest.WriteFile(path, stored); isUsed() {
				t.Errorf("%s was used when damaged at %d", path, i)
			}
			stored[i] ^= 1
		}
	}
}

func TestOneLayersIndexDoesNotPassForAnothers(t *testing.T) {
	cache := Cache(t.TempDir())
	imagetest.Check(cache.Put(lower, indexOf(t, debian)))
	imagetest.Check(os.Rename(cache.indexPath(lower), cache.indexPath(upper)))
	if cache.Get(upper) != nil {
		t.Error("it did")
	}
}

func TestRetainDropsAllThatNoChainNeeds(t *testing.T) {
	cache, chain := Cache(filepath.Join(t.TempDir(), "cache")), []digest.Digest{lower, upper}
	imagetest.Check(cache.Retain(nil))
	for _, layer := range []digest.Digest{lower, upper, other} {
		imagetest.Check(cache.Put(layer, &Index{}))
		imagetest.Check(cache.PutInventory([]digest.Digest{lower, layer}, Inventory{}))
	}
	imagetest.WriteFile(filepath.Join(string(cache), "v1", "old"), nil)
	imagetest.Check(cache.Retain([][]digest.Digest{chain}))
	_, found := cache.Inventory(chain)
	if left := imagetest.Must(filepath.Glob(filepath.Join(string(cache), "*", "*"))); len(left) != 3 || !found || !cache.Has(lower) || !cache.Has(upper) {
		t.Errorf("left %q", left)
	}
}
