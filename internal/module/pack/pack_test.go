package pack

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// tarOf takes NAME=CONTENT, NAME*=CONTENT for an executable, NAME->LINK, NAME=>HARDLINK and NAME| for a pipe.
func tarOf(entries ...string) []byte {
	var out bytes.Buffer
	files := tar.NewWriter(&out)
	for _, e := range entries {
		header := &tar.Header{Mode: 0o666, Uid: 7, ModTime: time.Now()}
		content := ""
		if name, target, is := strings.Cut(e, "->"); is {
			header.Name = name
			header.Linkname = target
			header.Typeflag = tar.TypeSymlink
		} else if name, target, is := strings.Cut(e, "=>"); is {
			header.Name = name
			header.Linkname = target
			header.Typeflag = tar.TypeLink
		} else if name, is := strings.CutSuffix(e, "|"); is {
			header.Name = name
			header.Typeflag = tar.TypeFifo
		} else if header.Name, content, _ = strings.Cut(e, "="); strings.HasSuffix(header.Name, "*") {
			header.Name = strings.TrimSuffix(header.Name, "*")
			header.Mode = 0o4700
		}
		header.Size = int64(len(content))
		imagetest.Check(files.WriteHeader(header))
		imagetest.Must(io.WriteString(files, content))
	}
	imagetest.Check(files.Close())
	return out.Bytes()
}

var sample = []string{"module.yaml=name: a", "bin/run*=#!/bin/sh", "a.b=1", "a/b=2", "latest->bin/run"}

func TestTheDigestIsThatOfTheDocumentedListing(t *testing.T) {
	var listing string
	for _, e := range [][3]string{{"file", "1", "a.b"}, {"file", "2", "a/b"}, {"executable", "#!/bin/sh", "bin/run"}, {"link", "bin/run", "latest"}, {"file", "name: a", "module.yaml"}} {
		listing += fmt.Sprintf("%s %s %s\x00", e[0], digest.FromString(e[1]).Encoded(), e[2])
	}
	var inFolder []string
	for _, e := range sample {
		inFolder = append(inFolder, "./a-1.0.0/"+e)
	}
	for name, packed := range map[string][]byte{
		"plain":       tarOf(sample...),
		"gzipped":     imagetest.Gzip(tarOf(sample...)).Content,
		"in a folder": tarOf(inFolder...),
		"with litter": tarOf(append([]string{".git/HEAD=x", "a/.DS_Store=x", "empty/"}, sample...)...),
	} {
		if got, err := Store(t.TempDir()).Add(bytes.NewReader(packed)); got != digest.FromString(listing) {
			t.Errorf("%s: %s, %v", name, got, err)
		}
	}
}

func TestPackingGivesTheSameBytesWhateverTheTimesAndModes(t *testing.T) {
	store := Store(t.TempDir())
	id := imagetest.Must(store.Add(bytes.NewReader(tarOf(sample...))))
	for _, mode := range []fs.FileMode{0o600, 0o666} {
		file := filepath.Join(store.Path(id), "a.b")
		imagetest.Check(errors.Join(os.Chmod(file, mode), os.Chtimes(file, time.Time{}, time.Unix(int64(mode), 0))))
		var packed bytes.Buffer
		if got := imagetest.Must(Pack(&packed, store.Path(id), nil)); got != id {
			t.Errorf("packing gives the content %s, not %s", got, id)
		}
		if got := digest.FromBytes(packed.Bytes()); got != "sha256:4e6e586af7d42372a75d2f1f84db8373834ca4ad802eaea7536b93a4e8f6e14d" {
			t.Errorf("the archive is %s", got)
		}
		if got := imagetest.Must(Store(t.TempDir()).Add(&packed)); got != id {
			t.Errorf("unpacking gives %s, not %s", got, id)
		}
	}
}

var refusals = map[string][]string{
	`"../x" reaches outside`:        {"../x=1"},
	`"/etc/x" reaches outside`:      {"/etc/x=1"},
	`"a/../../x" reaches outside`:   {"a/../../x=1"},
	`link "up" reaches outside`:     {"up->.."},
	`link "root" reaches outside`:   {"root->/etc/passwd"},
	`link "gone" reaches outside`:   {"gone->missing/../../x"},
	`link "second" reaches outside`: {"a/first->..", "second->a/first/.."},
	`link "loop" reaches outside`:   {"loop->loop"},
	`hard link "h" reaches outside`: {"h=>../x"},
	`hard link "i" reaches outside`: {"l->/etc/passwd", "i=>l"},
	`"up/x" lies under "up"`:        {"up->..", "up/x=1"},
	`holds "module.yaml" twice`:     {"./module.yaml=2"},
	`"pipe" is neither a file`:      {"pipe|"},
	`can't be the name of a file`:   {strings.Repeat("a/", 101) + "x=1"},
}

func TestNothingInAnArchiveReachesOutsideItsModule(t *testing.T) {
	for want, entries := range refusals {
		folder := t.TempDir()
		_, err := Store(filepath.Join(folder, "store")).Add(bytes.NewReader(tarOf(append([]string{"module.yaml=1"}, entries...)...)))
		if err == nil || !strings.Contains(err.Error(), want) || fault.KindOf(err) != fault.Invalid {
			t.Errorf("%v: %v, want %s", entries, err, want)
		}
		if left := append(imagetest.Must(filepath.Glob(folder+"/*")), imagetest.Must(filepath.Glob(folder+"/store/*"))...); len(left) != 1 {
			t.Errorf("%v leaves %v", entries, left)
		}
	}
}

func TestALinkMayNotLeaveTheOneFolderThatHoldsTheModule(t *testing.T) {
	_, err := Store(t.TempDir()).Add(bytes.NewReader(tarOf("a/module.yaml=1", "a/up->..")))
	if err == nil || !strings.Contains(err.Error(), "reaches outside") {
		t.Error(err)
	}
}

func TestAHardLinkBecomesACopy(t *testing.T) {
	linked := imagetest.Must(Store(t.TempDir()).Add(bytes.NewReader(tarOf("module.yaml*=1", "b=>module.yaml"))))
	if copied := imagetest.Must(Store(t.TempDir()).Add(bytes.NewReader(tarOf("module.yaml*=1", "b*=1")))); linked != copied {
		t.Error("the digests differ")
	}
}

func TestABadArchiveIsToldFromABrokenTransfer(t *testing.T) {
	whole := imagetest.Gzip(tarOf(sample...)).Content
	broken := errors.New("the connection broke")
	wrongSum := bytes.Clone(whole)
	wrongSum[len(whole)-6]++
	for want, content := range map[string]io.Reader{
		"not a whole tar archive": strings.NewReader(strings.Repeat("<html>", 100)),
		"gzipped: unexpected EOF": bytes.NewReader(whole[:len(whole)/2]),
		"invalid checksum":        bytes.NewReader(wrongSum),
		"has no module.yaml":      bytes.NewReader(tarOf("kcl.mod=1")),
		"it has no module.yaml":   strings.NewReader(""),
		broken.Error():            io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(broken)),
	} {
		_, err := Store(t.TempDir()).Add(content)
		if err == nil || !strings.Contains(err.Error(), want) || (fault.KindOf(err) == fault.Failed) != errors.Is(err, broken) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestTheLimitsAreNamed(t *testing.T) {
	var large bytes.Buffer
	imagetest.Check(tar.NewWriter(&large).WriteHeader(&tar.Header{Name: "large", Size: MaxBytes + 1}))
	if _, err := Store(t.TempDir()).Add(&large); !errors.Is(err, errTooLarge) {
		t.Errorf("one large file: %v", err)
	}
	many := make([]string, MaxFiles+1)
	for i := range many {
		many[i] = fmt.Sprintf("%d->x", i)
	}
	if _, err := Store(t.TempDir()).Add(bytes.NewReader(tarOf(many...))); !errors.Is(err, errTooMany) {
		t.Errorf("many files: %v", err)
	}
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, Manifest), nil)
	imagetest.Check(os.Truncate(filepath.Join(folder, Manifest), MaxBytes+1))
	if _, err := Pack(io.Discard, folder, nil); !errors.Is(err, errTooLarge) {
		t.Errorf("packing: %v", err)
	}
}

func TestAStoredModuleThatWasChangedIsDropped(t *testing.T) {
	store := Store(t.TempDir())
	id := imagetest.Must(store.Add(bytes.NewReader(tarOf(sample...))))
	imagetest.WriteFile(filepath.Join(imagetest.Must(store.Open(id)), "added"), nil)
	if _, err := store.Open(id); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	imagetest.Must(store.Open(imagetest.Must(store.Add(bytes.NewReader(tarOf(sample...))))))
}

func FuzzWhatIsUnpackedPacksToTheSameContent(f *testing.F) {
	f.Add(tarOf(sample...))
	for _, entries := range refusals {
		f.Add(tarOf(append([]string{"module.yaml=1"}, entries...)...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		store := Store(t.TempDir())
		id, err := store.Add(bytes.NewReader(data))
		if err != nil {
			return
		}
		var packed bytes.Buffer
		imagetest.Must(Pack(&packed, imagetest.Must(store.Open(id)), nil))
		if again, err := store.Add(&packed); again != id {
			t.Errorf("%s became %s: %v", id, again, err)
		}
	})
}
