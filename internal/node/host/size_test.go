package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestMeasuringStopsAtItsLimit(t *testing.T) {
	folder := t.TempDir()
	for i := range 600 {
		imagetest.WriteFile(filepath.Join(folder, "rows", fmt.Sprint(i)), []byte("ab"))
	}
	seen := 0
	count := func(string) bool {
		seen++
		return false
	}
	if got, want := Measure(t.Context(), folder, 101, count), (volume.Size{Bytes: 200, Files: 100, Partial: true}); got != want || seen != 100 {
		t.Errorf("got %+v after %d files, want %+v", got, seen, want)
	}
	if got, want := Measure(t.Context(), folder, 601, count), (volume.Size{Bytes: 1200, Files: 600}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMeasuringEndsWhileTheFileSystemHangs(t *testing.T) {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, "row"), nil)
	ctx, cancel := context.WithCancel(t.Context())
	hang := func(string) bool {
		cancel()
		<-t.Context().Done()
		return false
	}
	if got := Measure(ctx, folder, 10, hang); got.IsEmpty() {
		t.Errorf("got %+v", got)
	}
}

func TestFoldersAndSkippedFilesAreNoDataAndLinksAreNotFollowed(t *testing.T) {
	folder, elsewhere := t.TempDir(), t.TempDir()
	managed := filepath.Join(folder, "conf/own")
	imagetest.WriteFile(managed, []byte("text"))
	skip := func(path string) bool { return path == managed }
	if got := Measure(t.Context(), folder, 10, skip); !got.IsEmpty() {
		t.Errorf("got %+v", got)
	}
	imagetest.WriteFile(filepath.Join(elsewhere, "a"), nil)
	imagetest.WriteFile(filepath.Join(elsewhere, "b"), nil)
	imagetest.Check(os.Symlink(elsewhere, filepath.Join(folder, "link")))
	if got := Measure(t.Context(), folder, 10, skip); got.Files != 1 {
		t.Errorf("got %+v", got)
	}
}
