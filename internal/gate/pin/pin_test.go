package pin_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const images = "copied: 'oci:layout:a', composed: {base: 'oci:layout:b', links: {/x: app}}"

func pinnerOf(s *fleettest.Site, images string) pin.Pinner {
	s.Write(project.File, "{outfit: 1, name: p, images: {"+images+"}}")
	opened := s.Open()
	return opened.Gate.Pinner(opened.Project)
}

// locked returns a site whose images are locked, and whose tags have moved since.
func locked(t *testing.T) (s *fleettest.Site, before, after [2]digest.Digest) {
	s = fleettest.New(t)
	before = [2]digest.Digest{s.Image("a", "old"), s.Image("b", "old")}
	imagetest.Must(pinnerOf(s, images).Lock(t.Context(), nil))
	return s, before, [2]digest.Digest{s.Image("a", "new"), s.Image("b", "new")}
}

func digestsIn(pins pin.Pins) [2]digest.Digest {
	digests := [2]digest.Digest{pins.Lock.Images["copied"].Digest}
	for _, base := range pins.Lock.Images["composed"].Inputs {
		digests[1] = base
	}
	return digests
}

func TestARegistrysPinMovesOnlyWhenAsked(t *testing.T) {
	s := fleettest.New(t)
	upstream := registrytest.Olareg(t)
	layout := imagetest.Layout(t.TempDir())
	push := func(edition string) (digests [2]digest.Digest) {
		for i, tag := range []string{"a", "b"} {
			manifest := layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(tag+"="+edition)))
			upstream.Push(layout, manifest, "app", tag)
			digests[i] = manifest.Digest
		}
		return digests
	}
	before := push("old")
	pinner := pinnerOf(s, strings.ReplaceAll(images, "oci:layout", upstream.Host+"/app"))
	imagetest.Must(pinner.Lock(t.Context(), nil))
	after := push("new")
	for _, c := range []struct {
		update lockfile.Update
		want   [2]digest.Digest
	}{
		{lockfile.Update{}, before},
		{lockfile.Update{Names: []string{"copied"}}, [2]digest.Digest{after[0], before[1]}},
		{lockfile.Update{Names: []string{"composed"}}, [2]digest.Digest{before[0], after[1]}},
		{lockfile.Update{All: true}, after},
	} {
		if got := digestsIn(imagetest.Must(pinner.Pin(t.Context(), c.update))); got != c.want {
			t.Errorf("%+v: got %v, want %v", c.update, got, c.want)
		}
	}
	_, err := pinner.Pin(t.Context(), lockfile.Update{Names: []string{"copeid"}})
	fleettest.RequireError(t, err, fault.Invalid, "there is no image or module")
}

func TestAMistypedTagCostsNoPin(t *testing.T) {
	s, before, _ := locked(t)
	pins := imagetest.Must(pinnerOf(s, "copied: 'oci:layout:x', composed: {base: 'oci:layout:y', links: {/x: app}}").Lock(t.Context(), nil))
	if len(pins.Unresolved) != 2 || digestsIn(pins) != before {
		t.Errorf("got the pins %v, and the errors %v", digestsIn(pins), pins.Err())
	}
}

func TestALockThatMayNotChangeIsNotWritten(t *testing.T) {
	s, _, _ := locked(t)
	written := s.Read(project.LockFile)
	pinner := pinnerOf(s, images+", more: 'oci:layout:a'")
	pinner.Locked = true
	_, err := pinner.Lock(t.Context(), nil)
	fleettest.RequireError(t, err, fault.Differs, "is out of date")
	if s.Read(project.LockFile) != written {
		t.Error("the lock was written")
	}
}

func TestMovedTellsATagThatMovedFromContentThatIsGone(t *testing.T) {
	s, before, after := locked(t)
	s.Remove("layout/blobs/sha256/" + before[0].Encoded())
	got := map[string]pin.Moved{}
	for _, m := range imagetest.Must(pinnerOf(s, images).Moved(t.Context())) {
		got[m.Name] = m
	}
	if m := got["copied"]; m.Now != after[0] || !m.Gone {
		t.Errorf("copied: got %+v", m)
	}
	if m := got["composed"]; m.Locked != before[1] || m.Now != after[1] || m.Gone {
		t.Errorf("composed: got %+v", m)
	}
}
