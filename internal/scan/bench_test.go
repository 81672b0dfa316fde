package scan

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// BenchmarkLayer measures each step on the layer that $LAB_POSTGRES names, beside merely unpacking it.
func BenchmarkLayer(b *testing.B) {
	current, err := os.ReadFile(os.Getenv("LAB_POSTGRES"))
	if err != nil {
		b.Fatalf("set LAB_POSTGRES to a layer: %v", err)
	}
	index := func() *Index { return imagetest.Must(IndexLayer(b.Context(), bytes.NewReader(current), scratchIn(b))) }
	layers, cache, chain := []*Index{index()}, Cache(b.TempDir()), []digest.Digest{lower}
	imagetest.Check(cache.PutInventory(chain, imagetest.Must(NewInventory(layers))))
	db := databaseOf(imagetest.Advisory("CVE-2099-1", "Debian:12", "openssl", "9", "high"))
	for name, step := range map[string]func(){
		"unpack": func() {
			imagetest.Must(io.Copy(io.Discard, imagetest.Must(layer.Decompress(bytes.NewReader(current)))))
		},
		"index":     func() { index() },
		"inventory": func() { imagetest.Must(NewInventory(layers)) },
		"again": func() {
			inventory, _ := cache.Inventory(chain)
			inventory.Assess(Target{}, db)
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
