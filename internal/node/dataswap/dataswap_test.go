package dataswap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func describe(folder string) string {
	text := fmt.Sprint(imagetest.Must(os.Stat(folder)).Mode())
	imagetest.Check(fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			text += fmt.Sprintf(" %s=%s", name, imagetest.Must(os.ReadFile(filepath.Join(folder, name))))
		}
		return err
	}))
	return text
}

func newPlace(t *testing.T) Place {
	root := t.TempDir()
	for _, name := range []string{"live/a", "live/sub/b", "live/old", "staged/a", "staged/sub/c", "staged/new"} {
		imagetest.WriteFile(filepath.Join(root, name), []byte(name))
	}
	p := Place{Live: filepath.Join(root, "live"), Staged: filepath.Join(root, "staged"), Aside: filepath.Join(root, "aside")}
	imagetest.Check(os.Mkdir(p.Aside, 0o700))
	imagetest.Check(errors.Join(os.Chmod(p.Live, 0o750), os.Chmod(p.Staged, 0o711))) //nolint:gosec // they are folders
	imagetest.Check(p.Prepare())
	return p
}

func TestASwapIsTakenBackFromAnyPoint(t *testing.T) {
	moveOne := func(from, to string) error { return os.Rename(filepath.Join(from, "a"), filepath.Join(to, "a")) }
	steps := []func(Place) error{
		func(p Place) error { return moveOne(p.Live, p.Aside) },
		Place.SetAside,
		func(p Place) error { return moveOne(p.Staged, p.Live) },
		Place.Fill,
		func(p Place) error { return os.WriteFile(filepath.Join(p.Live, "old"), []byte("written since"), 0o600) },
	}
	const firstFilling = 2
	for done := range len(steps) + 1 {
		p := newPlace(t)
		before := describe(p.Live)
		for _, step := range steps[:done] {
			imagetest.Check(step(p))
		}
		for range 2 {
			if done >= firstFilling {
				imagetest.Check(p.Unfill())
			}
		}
		for range 2 {
			imagetest.Check(p.PutBack())
		}
		if after := describe(p.Live); after != before {
			t.Errorf("after %d steps: got %s, want %s", done, after, before)
		}
	}
}

func TestASwapKeepsTheEarlierDataAside(t *testing.T) {
	p := newPlace(t)
	live, staged := describe(p.Live), describe(p.Staged)
	imagetest.Check(p.SetAside())
	imagetest.Check(p.Fill())
	if describe(p.Live) != staged || describe(p.Aside) != live {
		t.Errorf("live is %s, and aside %s", describe(p.Live), describe(p.Aside))
	}
}

func TestAnEntryIsNeverCopiedThroughALinkThatLeadsOut(t *testing.T) {
	p := newPlace(t)
	imagetest.Check(os.RemoveAll(filepath.Join(p.Staged, "sub")))
	imagetest.Check(os.Symlink(p.Aside, filepath.Join(p.Staged, "sub")))
	if err := CopyEntry(p.Live, p.Staged, "sub/b"); err == nil || len(imagetest.Must(os.ReadDir(p.Aside))) > 0 {
		t.Errorf("got %v, and %s", err, describe(p.Aside))
	}
}
