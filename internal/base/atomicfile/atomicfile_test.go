package atomicfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantOnly(t *testing.T, path, content string) {
	t.Helper()
	if got := string(must(os.ReadFile(path))); got != content {
		t.Errorf("the file holds %q, want %q", got, content)
	}
	if entries := must(os.ReadDir(filepath.Dir(path))); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestAFileIsOldOrNewAndNeverBetween(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	check(WriteFile(path, []byte("old"), 0o644))
	for want, failure := range map[string]error{"old": errors.New("it broke"), "new": nil} {
		check(WriteFile(path, []byte("old"), 0o644))
		err := Write(path, 0o640, func(w io.Writer) error {
			must(io.WriteString(w, "new"))
			if seen := string(must(os.ReadFile(path))); seen != "old" {
				t.Errorf("meanwhile a reader saw %q", seen)
			}
			if mode := must(w.(*os.File).Stat()).Mode(); mode != 0o600 {
				t.Errorf("meanwhile its mode was %v", mode)
			}
			return failure
		})
		if !errors.Is(err, failure) {
			t.Errorf("got %v, want %v", err, failure)
		}
		wantOnly(t, path, want)
		if mode := must(os.Stat(path)).Mode(); failure == nil && mode != 0o640 {
			t.Errorf("its mode is %v", mode)
		}
	}
}

func TestALinkIsReplacedAndNotWrittenThrough(t *testing.T) {
	target := filepath.Join(t.TempDir(), "target")
	link := filepath.Join(t.TempDir(), "link")
	check(WriteFile(target, []byte("theirs"), 0o600))
	check(os.Symlink(target, link))
	check(WriteFile(link, []byte("ours"), 0o600))
	wantOnly(t, target, "theirs")
	wantOnly(t, link, "ours")
}

func TestAFolderIsNeverReplaced(t *testing.T) {
	taken := t.TempDir()
	inside := filepath.Join(taken, "file")
	check(WriteFile(inside, []byte("theirs"), 0o600))
	if err := RenameFolder(t.TempDir(), taken); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
	if WriteFile(taken, nil, 0o600) == nil {
		t.Error("a file took its place")
	}
	wantOnly(t, inside, "theirs")
	if left := must(filepath.Glob(filepath.Join(filepath.Dir(taken), TempPrefix+"*"))); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestSweepingRemovesOnlyWhatAKilledWriterLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), ".outfit-kept")
	check(WriteFile(path, []byte("kept"), 0o600))
	check(must(os.CreateTemp(filepath.Dir(path), TempPrefix)).Close())
	Sweep(filepath.Dir(path))
	wantOnly(t, path, "kept")
}

func TestOnlySharedLocksGoTogether(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	kinds := map[string]func(string) (io.Closer, error){"exclusive": TryLock, "shared": TryShare}
	for first, takeFirst := range kinds {
		for second, takeSecond := range kinds {
			held := must(takeFirst(path))
			other, err := takeSecond(path)
			if together := first == "shared" && second == "shared"; together == errors.Is(err, ErrLocked) {
				t.Errorf("%s, then %s: %v", first, second, err)
			}
			if err == nil {
				check(other.Close())
			}
			check(held.Close())
		}
	}
}

func TestAWaitForALockEndsWithItsHolderOrItsContext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held := must(Lock(path))
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Await(ctx, TryLock, path, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	check(must(Await(t.Context(), TryLock, path, func() { check(held.Close()) })).Close())

	_, err := Await(t.Context(), TryLock, filepath.Join(path, "below a file"), func() { t.Error("it waited for an error to pass") })
	if err == nil {
		t.Error("a lock was taken where none can be")
	}
}
