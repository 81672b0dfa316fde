package treecopy

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/xattr"
)

type trees struct {
	*testing.T
	from, to Tree
	sender   *Sender
}

func newTrees(t *testing.T) trees {
	skip := func(path string) bool { return filepath.Base(path) == "managed" }
	from := Tree{Folder: t.TempDir(), Skip: skip}
	sender := NewSender(from)
	return trees{t, from, Tree{Folder: t.TempDir(), Skip: skip}, sender}
}

func (t trees) must(errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (t trees) path(name string) string { return filepath.Join(t.from.Folder, name) }

// pass returns how many bytes it sent. between runs after each batch.
func (t trees) pass(final bool, between func()) (sent int) {
	t.Helper()
	for batch, err := range t.sender.Pass(t.Context(), final) {
		t.must(err)
		t.must(t.to.Apply(batch))
		sent += len(batch)
		between()
	}
	return sent
}

func (t trees) describe(folder string) (lines []string) {
	firstNames := map[uint64]string{}
	t.must(filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		t.must(err)
		stat := info.Sys().(*syscall.Stat_t)
		name := strings.TrimPrefix(path, folder)
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		line := fmt.Sprintf("%q %s %d:%d as %q", name, info.Mode(), stat.Uid, stat.Gid, firstNames[stat.Ino])
		if target, err := os.Readlink(path); err == nil {
			lines = append(lines, line+" -> "+target)
			return nil
		}
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(path) //nolint:gosec // nothing else writes the tree
			t.must(err)
			line += fmt.Sprintf(" %x", sha256.Sum256(content))
		}
		value, _ := xattr.LGet(path, "user.note") // most have none
		lines = append(lines, fmt.Sprintf("%s %d %q", line, info.ModTime().UnixNano(), value))
		return nil
	}))
	return lines
}

func (t trees) requireSame() {
	t.Helper()
	if from, to := t.describe(t.from.Folder), t.describe(t.to.Folder); !slices.Equal(from, to) {
		t.Fatalf("the source has\n%s\nand the copy\n%s", strings.Join(from, "\n"), strings.Join(to, "\n"))
	}
}

func TestOwnersModesLinksAndAttributesArrive(test *testing.T) {
	test.Setenv("TMPDIR", "/var/tmp") // a tmpfs may take no attributes of users
	t := newTrees(test)
	t.must(os.Mkdir(t.path("folder"), 0o750), os.WriteFile(t.path("folder/\xff name"), []byte("row"), 0o600))
	t.must(os.Link(t.path("folder/\xff name"), t.path("twin")), os.Symlink("/etc/passwd", t.path("link")), syscall.Mkfifo(t.path("pipe"), 0o640))
	t.must(os.WriteFile(t.path("sparse"), nil, 0o600), os.Truncate(t.path("sparse"), 50*blockSize))
	if os.Geteuid() == 0 {
		t.must(os.Chown(t.path("twin"), 999, 70), os.Lchown(t.path("link"), 5, 6), os.Chown(t.path("."), 999, 999))
	}
	t.must(os.Chmod(t.path("twin"), 0o750|fs.ModeSetuid), xattr.Set(t.path("twin"), "user.note", []byte("a")), xattr.Set(t.path("folder"), "user.note", []byte("b")))
	if sent := t.pass(false, func() {}); sent > blockSize {
		t.Errorf("%d bytes were sent for a few, and a hole", sent)
	}
	t.requireSame()
	t.must(xattr.Remove(t.path("twin"), "user.note"), os.Chmod(t.path("folder"), 0o700)) //nolint:gosec // it is a folder
	t.pass(true, func() {})
	t.requireSame()
}

func TestALaterPassSendsOnlyTheChangedBlocks(test *testing.T) {
	t := newTrees(test)
	t.sender.now = func() time.Time { return time.Now().Add(time.Hour) }
	content := bytes.Repeat([]byte("row "), 20*blockSize)
	t.must(os.WriteFile(t.path("table"), content, 0o600), os.WriteFile(t.path("cold"), content, 0o600))
	t.pass(false, func() {})
	content[7*blockSize] = 0
	t.must(os.WriteFile(t.path("table"), content, 0o600))
	if sent := t.pass(true, func() {}); sent > 2*blockSize {
		t.Errorf("%d bytes were sent for one block", sent)
	}
	t.requireSame()
}

func TestAPassAtRestLeavesAnExactCopyWhateverChangedDuringTheOthers(test *testing.T) {
	for seed := range uint64(20) {
		t := newTrees(test)
		random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // it must repeat
		anyPath := func() string {
			names := []string{"a", "b", "c", "a/a", "a/b", "b/a", "a/a/a", "z"}
			return t.path(names[random.IntN(len(names))])
		}
		// Many of these fail, as when a name is taken.
		changes := []func() error{
			func() error { return os.Mkdir(anyPath(), 0o700) },
			func() error { return os.RemoveAll(anyPath()) },
			func() error { return os.Rename(anyPath(), anyPath()) },
			func() error { return os.Symlink("b", anyPath()) },
			func() error { return os.Truncate(anyPath(), random.Int64N(3*blockSize)) },
			func() error {
				if from := anyPath(); isRegular(from) {
					return os.Link(from, anyPath())
				}
				return nil
			},
			func() error {
				return os.WriteFile(anyPath(), bytes.Repeat([]byte{byte(random.IntN(3))}, random.IntN(3*blockSize)), 0o600) //nolint:gosec // it is below 3
			},
		}
		churn := func() {
			for range 15 {
				_ = changes[random.IntN(len(changes))]()
			}
		}
		// This one ends a batch in the middle of the first walk.
		t.must(os.WriteFile(t.path("aa"), bytes.Repeat([]byte{1}, batchSize+blockSize), 0o600))
		churn()
		t.pass(false, churn)
		t.pass(false, churn)
		t.pass(true, func() {})
		t.requireSame()
	}
}

func isRegular(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

func TestSkippedFilesAreNeitherSentNorCleared(test *testing.T) {
	t := newTrees(test)
	t.must(os.WriteFile(t.path("managed"), []byte("theirs"), 0o600), os.WriteFile(t.to.Folder+"/managed", []byte("ours"), 0o600))
	t.must(os.MkdirAll(t.to.Folder+"/old/copy", 0o700), t.to.Clear())
	t.pass(true, func() {})
	entries, _ := os.ReadDir(t.to.Folder)
	if content, _ := os.ReadFile(t.to.Folder + "/managed"); string(content) != "ours" || len(entries) != 1 {
		t.Errorf("the copy has %v, and the skipped file %q", entries, content)
	}
}

func TestNoChangeReachesOutsideTheTree(test *testing.T) {
	t := newTrees(test)
	t.must(os.Symlink(t.from.Folder, t.to.Folder+"/link"))
	for _, name := range []string{"link/file", "../file", t.path("file")} {
		for _, action := range []action{makeFile, makeFolder, makeSpecial} {
			var batch bytes.Buffer
			t.must(gob.NewEncoder(&batch).Encode([]change{{Action: action, Path: name, Attributes: Attributes{Mode: syscall.S_IFIFO}}}))
			if t.to.Apply(batch.Bytes()) == nil {
				t.Errorf("%s was made", name)
			}
		}
	}
}
