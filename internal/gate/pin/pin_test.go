package pin_test

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/gate/pin"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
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
	return [2]digest.Digest{pins.Lock.Images["copied"].Digest, pins.Lock.Images["composed"].Inputs["oci:layout:b"]}
}

func TestAPinMovesOnlyWhenAsked(t *testing.T) {
	s, before, after := locked(t)
	pinner := pinnerOf(s, images)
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
