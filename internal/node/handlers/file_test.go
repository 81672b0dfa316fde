package handlers

import (
	"io/fs"
	"os"
	"testing"

	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAFileIsWrittenRepairedAndPutBack(t *testing.T) {
	f := newFixture(t)
	f.write("/etc/conf", "theirs")
	conf := declare("m.conf", &resource.File{Path: "/etc/conf", Content: "ours", Mode: 0o640})
	f.apply(conf)
	f.holds("/etc/conf", "ours")
	imagetest.Check(os.Chmod(f.real("/etc/conf"), 0o600))
	f.differs(conf, "its mode is 0600, not 0640")
	imagetest.Check(os.Remove(f.real("/etc/conf")))
	f.differs(conf, "it is missing")
	f.apply(conf)
	f.remove(conf)
	f.holds("/etc/conf", "theirs")
}

func TestOnlyAPublicFilesTextIsOfferedForADiff(t *testing.T) {
	for _, c := range []struct {
		folder, file fs.FileMode
		content      string
		shown        bool
	}{
		{0o755, 0o644, "text", true},
		{0o755, 0o600, "text", false},
		{0o700, 0o644, "text", false},
		{0o755, 0o644, "binary\x00", false},
	} {
		f := newFixture(t)
		f.write("/etc/conf", c.content)
		imagetest.Check(os.Chmod(f.real("/etc/conf"), c.file))
		imagetest.Check(os.Chmod(f.real("/etc"), c.folder))
		observation := imagetest.Must(f.observe(declare("m.conf", &resource.File{Path: "/etc/conf", Mode: 0o644})))
		if shown := observation.Text != nil; shown != c.shown {
			t.Errorf("%+v: got %+v", c, observation)
		}
	}
}

func TestAFolderIsNeverReplacedByAFileOrALink(t *testing.T) {
	f := newFixture(t)
	f.write("/data/rows", "precious")
	for _, body := range []resource.Body{&resource.File{Path: "/data"}, &resource.Link{Path: "/data", Target: "x"}} {
		_, err := f.observe(declare("m.x", body))
		f.fails(err, "is a folder, which Outfit won't replace")
		f.fails(f.try(declare("m.x", body), plan.Step{}), "is a folder, which Outfit won't replace")
	}
	f.holds("/data/rows", "precious")
}

func TestADamagedBlobIsFoundBeforeItsFileIsTouched(t *testing.T) {
	f := newFixture(t)
	blobs := imagetest.Layout(f.node.Blobs)
	stored := blobs.Blob("", []byte("large"))
	large := declare("m.large", &resource.File{Path: "/large", Blob: stored.Digest, Mode: 0o644})
	f.apply(large)
	imagetest.WriteFile(blobs.BlobPath(stored.Digest), []byte("other"))
	f.fails(f.try(large, plan.Step{}), "the node's copy of its content")
	f.holds("/large", "large")
}

func TestALinkStaysInsideTheRootAndGoesWithItsFolders(t *testing.T) {
	f := newFixture(t)
	f.write("/target", "content")
	link := declare("m.link", &resource.Link{Path: "/new/deep/link", Target: "/target"})
	f.apply(link)
	f.holds("/new/deep/link", "content")
	f.remove(link)
	f.holds("/new", absent)
}

func TestADirectoryGoesOnlyIfItIsEmptyAndNotKept(t *testing.T) {
	f := newFixture(t)
	for _, body := range []*resource.Directory{{Path: "/empty"}, {Path: "/used"}, {Path: "/kept", Keep: true}} {
		f.apply(declare("m.dir", body))
		if body.Path == "/used" {
			f.write("/used/rows", "precious")
		}
		f.remove(declare("m.dir", body))
	}
	f.holds("/empty", absent)
	f.holds("/used/rows", "precious")
	f.holds("/kept", "")
}

func TestARevertRestoresAModeThatTheLastReleaseDidNotState(t *testing.T) {
	f := newFixture(t)
	plain := declare("m.dir", &resource.Directory{Path: "/dir"})
	f.apply(plain)
	f.apply(declare("m.dir", &resource.Directory{Path: "/dir", Mode: new(resource.Mode(0o700))}))
	f.scope.Reverting = true
	f.apply(plain)
	if mode := imagetest.Must(os.Stat(f.real("/dir"))).Mode().Perm(); mode != 0o755 {
		t.Errorf("got %v", mode)
	}
}

func TestAnAccessIsCheckedAndNeverMade(t *testing.T) {
	f := newFixture(t)
	access := declare("m.access", &resource.Access{Path: "/mnt/share", Mode: resource.Read})
	f.fails(f.try(access, plan.Step{}), "/mnt/share is missing")
	f.holds("/mnt", absent)
	f.write("/mnt/share", "theirs")
	f.apply(access)
	f.remove(access)
	f.holds("/mnt/share", "theirs")
}
