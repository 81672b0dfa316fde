package indexer

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// countingSource indexes one layer when asked to, and counts how often it reads it.
func countingSource(t *testing.T, x *Indexer, content []byte, reads *int) Source {
	return func(layers []v1.Descriptor, isIndexed func(digest.Digest) bool) error {
		if isIndexed(layers[0].Digest) {
			return nil
		}
		_, err := x.IndexOf(t.Context(), layers[0].Digest, func(use func(io.Reader) error) error {
			*reads++
			return use(bytes.NewReader(content))
		})
		return err
	}
}

func newIndexer(t *testing.T) *Indexer {
	return &Indexer{Cache: scan.Cache(t.TempDir()), Workers: make(parallel.Slots, 1)}
}

func TestALayerIsReadOnceAndAgainOnlyIfItsIndexIsDamaged(t *testing.T) {
	x := newIndexer(t)
	content := imagetest.Tar(imagetest.Debian("a 1", "b 1")...)
	layers := []v1.Descriptor{{Digest: digest.FromBytes(content)}}
	reads := 0
	requireReads := func(want int) {
		t.Helper()
		inventory, err := x.Inventory(layers, countingSource(t, x, content, &reads))
		if err != nil || len(inventory.Installed) != 2 || reads != want {
			t.Fatalf("got %d packages after %d reads, want 2 after %d: %v", len(inventory.Installed), reads, want, err)
		}
	}
	requireReads(1)
	requireReads(1)
	for _, file := range imagetest.Must(filepath.Glob(filepath.Join(string(x.Cache), "*", "*"))) {
		imagetest.Check(os.WriteFile(file, []byte("damaged"), 0o600))
	}
	requireReads(2)
}

func TestASourceThatFailsOrIndexesNothingGivesNoInventory(t *testing.T) {
	errLost := errors.New("lost")
	layers := []v1.Descriptor{{Digest: digest.FromString("layer")}}
	for _, sourceErr := range []error{errLost, nil} {
		source := func([]v1.Descriptor, func(digest.Digest) bool) error { return sourceErr }
		_, err := newIndexer(t).Inventory(layers, source)
		if err == nil || errors.Is(err, errLost) != (sourceErr != nil) {
			t.Errorf("with a source that returns %v: got %v", sourceErr, err)
		}
	}
}
