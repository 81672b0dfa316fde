package rollout

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// checkedApp writes a module that extracts an image and replaces /theirs, and then fails on a node with the file /ill.
func (s *site) checkedApp(tag string) {
	s.Image(tag, "lib-"+tag)
	s.Module("app", fmt.Sprintf(`images: {box: 'oci:../../layout:%s'}
install:
  - {id: tree, type: extract, image: box, src: /app, path: /app}
  - {id: theirs, type: file, path: /theirs-%[1]s, content: ours}
  - {id: check, type: run, restart_on: [tree], command: "test ! -e ill || grep -q good app/tag"}`, tag))
}

func (s *site) ownFiles(node string) (names []string) {
	imagetest.Check(filepath.WalkDir(s.Path(node+"/var/lib/outfit"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func TestRevertedReleasesLeaveNothingOnTheNodes(t *testing.T) {
	s := newSite(t)
	s.Declare("a=app", "b=app")
	s.checkedApp("good-old")
	s.apply()
	s.checkedApp("good")
	s.apply()
	want := slices.Concat(s.ownFiles("a"), s.ownFiles("b"))
	s.Write("a/ill", "")
	for i := range 3 {
		tag := fmt.Sprint("bad", i)
		s.checkedApp(tag)
		s.Write("a/theirs-"+tag, "theirs")
		// b is sent the image, and never started.
		if _, err := s.run(s.start(ToApply), Options{Batch: 1}); err == nil {
			t.Fatal("the release didn't fail")
		}
		if got := slices.Concat(s.ownFiles("a"), s.ownFiles("b")); !slices.Equal(got, want) {
			t.Fatalf("the nodes have\n%q, want\n%q", got, want)
		}
	}
	s.Remove(".outfit")
	imagetest.Must(s.rollBack(""))
	s.requireFile("a/app/tag", "good-old")
}

func TestAReleaseThatFailsBeforeItsFirstStepLeavesNothingEither(t *testing.T) {
	s := newSite(t)
	s.Declare("a=app")
	s.checkedApp("good")
	s.apply()
	want := s.ownFiles("a")
	s.Image("next", "lib")
	s.Module("app", "images: {box: 'oci:../../layout:next'}\ninstall: [{id: tree, type: extract, image: box, src: /absent, path: /app}]")
	if result, err := s.tryApply(); err == nil || result.Release != nil {
		t.Fatalf("got %+v, %v", result.Release, err)
	}
	if got := s.ownFiles("a"); !slices.Equal(got, want) {
		t.Errorf("the node has\n%q, want\n%q", got, want)
	}
}

func TestStoppedReleasesNeitherPileUpNorPushOutTheGoodOne(t *testing.T) {
	s := newSite(t)
	s.Declare("a=app")
	s.checkedApp("good")
	s.apply()
	s.Write("a/ill", "")
	var counts []int
	for i := range 7 {
		s.checkedApp(fmt.Sprint("bad", i))
		if _, err := s.run(s.start(ToApply), Options{Batch: 1, Stop: true}); err == nil {
			t.Fatal("the release didn't fail")
		}
		counts = append(counts, len(s.ownFiles("a")))
	}
	if slices.Min(counts) != slices.Max(counts) {
		t.Errorf("the node had %v files", counts)
	}
	s.Remove(".outfit")
	imagetest.Must(s.rollBack(""))
	s.requireFile("a/app/tag", "good")
}
