package buildcontext

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestEachChangeAltersTheDigestAndReachesTheCopy(t *testing.T) {
	source := t.TempDir()
	cache := t.TempDir()
	copied := filepath.Join(cache, "copy")
	at := func(name string) string { return filepath.Join(source, name) }
	write := func(name, content string) {
		imagetest.WriteFile(at(name), []byte(content))
		imagetest.Check(os.Chtimes(at(name), time.Unix(1, 0), time.Unix(1, 0)))
	}
	write("steady", "x")
	var steady os.FileInfo
	seen := map[digest.Digest]bool{}
	for n, change := range []func(){
		func() { write("a/b/c", "1") },
		func() { write("a/b/c", "2") },
		func() { imagetest.Check(os.Chmod(at("a/b/c"), 0o400)) },
		func() { imagetest.Check(os.Chmod(at("a"), 0o711)) }, //nolint:gosec // it is a folder
		func() { imagetest.Check(os.Rename(at("a"), at("d"))) },
		func() { imagetest.Check(os.Symlink("d", at("a"))) },
		func() { imagetest.Check(os.Mkdir(at("empty"), 0o700)) },
		// A folder takes the place of a link to one that stays, and the other way round.
		func() { imagetest.Check(os.Remove(at("a"))); write("a/b/c", "3") },
		func() { imagetest.Check(os.RemoveAll(at("a"))); imagetest.Check(os.Symlink("./d", at("a"))) },
		func() { imagetest.Check(os.RemoveAll(at("d"))); write("d", "a file") },
	} {
		change()
		listing := imagetest.Must(Read(t.Context(), source, nil, filepath.Join(cache, "source")))
		imagetest.Check(listing.CopyTo(t.Context(), copied, filepath.Join(cache, "copied")))
		id := listing.Digest(".")
		if seen[id] || imagetest.Must(Read(t.Context(), copied, nil, "")).Digest(".") != id {
			t.Errorf("change %d went unseen, or didn't reach the copy", n)
		}
		seen[id] = true
		now := imagetest.Must(os.Stat(filepath.Join(copied, "steady")))
		if steady != nil && !now.ModTime().Equal(steady.ModTime()) {
			t.Errorf("change %d had an unchanged file written again", n)
		}
		steady = now
	}
}

func TestWhatABuilderChangesInTheCopyIsPutRight(t *testing.T) {
	source := t.TempDir()
	copied := t.TempDir()
	sumsFile := filepath.Join(t.TempDir(), "sums")
	imagetest.WriteFile(filepath.Join(source, "a"), []byte("1"))
	listing := imagetest.Must(Read(t.Context(), source, nil, ""))
	imagetest.Check(listing.CopyTo(t.Context(), copied, sumsFile))
	imagetest.WriteFile(filepath.Join(copied, "a"), []byte("2"))
	imagetest.Check(os.Chtimes(filepath.Join(copied, "a"), time.Unix(1, 0), time.Unix(1, 0))) // as if a tick had passed
	imagetest.WriteFile(filepath.Join(copied, "made", "b"), nil)
	imagetest.Check(listing.CopyTo(t.Context(), copied, sumsFile))
	if imagetest.Must(Read(t.Context(), copied, nil, "")).Digest(".") != listing.Digest(".") {
		t.Error("the copy differs from its source")
	}
}

func TestAFolderMayHaveANameThatIsNotUTF8(t *testing.T) {
	source := t.TempDir()
	if err := os.Mkdir(filepath.Join(source, "caf\xe9"), 0o700); err != nil {
		t.Skip("this file system takes no such name")
	}
	imagetest.WriteFile(filepath.Join(source, "caf\xe9", "menu"), []byte("1"))
	copied := t.TempDir()
	imagetest.Check(imagetest.Must(Read(t.Context(), source, nil, "")).CopyTo(t.Context(), copied, ""))
	if _, err := os.Stat(filepath.Join(copied, "caf\xe9", "menu")); err != nil {
		t.Error(err)
	}
}

func TestAPipeIsPassedOverAndAnEditDuringTheCopyIsAnError(t *testing.T) {
	source := t.TempDir()
	imagetest.Check(syscall.Mkfifo(filepath.Join(source, "pipe"), 0o600))
	imagetest.WriteFile(filepath.Join(source, "a"), []byte("1"))
	listing := imagetest.Must(Read(t.Context(), source, nil, ""))
	imagetest.WriteFile(filepath.Join(source, "a"), []byte("2"))
	if err := listing.CopyTo(t.Context(), t.TempDir(), ""); len(listing.entries) != 1 || err == nil {
		t.Errorf("got %v, %v", listing.entries, err)
	}
}
