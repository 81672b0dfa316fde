package pin_test

import (
	"archive/tar"
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/project/lockfile"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestARebuiltLayoutIsAChange(t *testing.T) {
	s, _, after := locked(t)
	pinner := pinnerOf(s, images)
	pins := imagetest.Must(pinner.Pin(t.Context(), lockfile.Update{}))
	if digestsIn(pins) != after || len(pins.Changes) != 2 {
		t.Errorf("got the pins %v and the changes %v; want %v", digestsIn(pins), pins.Changes, after)
	}
	pinner.Locked = true
	_, err := pinner.Pin(t.Context(), lockfile.Update{})
	fleettest.RequireError(t, err, fault.Differs, "is out of date")
}

func TestAMissingLayoutKeepsItsPin(t *testing.T) {
	s, before, _ := locked(t)
	s.Remove("layout")
	pins := imagetest.Must(pinnerOf(s, images).Pin(t.Context(), lockfile.Update{}))
	if digestsIn(pins) != before || pins.Err() != nil {
		t.Errorf("got the pins %v, and the errors %v", digestsIn(pins), pins.Err())
	}
}

// save writes app.tar as a reproducible build does: with the same size and date each time.
func save(s *fleettest.Site, debianPackage string) digest.Digest {
	s.Remove("layout")
	id := s.Image("a", debianPackage)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	imagetest.Check(writer.AddFS(os.DirFS(s.Path("layout"))))
	imagetest.Check(writer.Close())
	s.Write("app.tar", archive.String())
	imagetest.Check(os.Chtimes(s.Path("app.tar"), time.Unix(1, 0), time.Unix(1, 0)))
	return id
}

func TestARebuiltArchiveIsAChange(t *testing.T) {
	s := fleettest.New(t)
	imagetest.Check(os.Mkdir(s.Path(".outfit"), 0o700)) // so that what an archive held is remembered
	lock := func() (digest.Digest, error) {
		pins := imagetest.Must(pinnerOf(s, "copied: 'archive:app.tar'").Lock(t.Context(), nil))
		return digestsIn(pins)[0], pins.Err()
	}
	for _, edition := range []string{"one", "two"} {
		want := save(s, edition)
		for range 3 {
			if got, err := lock(); got != want || err != nil {
				t.Fatalf("edition %s: got %s, %v; want %s", edition, got, err, want)
			}
		}
	}
	s.Write("app.tar", s.Read("app.tar")[:700])
	if _, err := lock(); err == nil {
		t.Error("half an archive passes for the locked one")
	}
}

func TestRebuiltTellsAChangedSourceFromOneThatCannotBeRead(t *testing.T) {
	s, _, _ := locked(t)
	declared := images + ", further: {base: 'project:copied', links: {/x: app}}, renamed: 'oci:layout:a'"
	drifts := pinnerOf(s, declared).Rebuilt(t.Context())
	for name, want := range map[string]bool{"copied": true, "composed": true, "further": true, "renamed": false} {
		if got := drifts[name]; got.Changed != want || got.Err != nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	s.Write("layout/index.json", "{")
	for _, name := range []string{"copied", "composed", "further"} {
		if got := pinnerOf(s, declared).Rebuilt(t.Context())[name]; got.Changed || got.Err == nil {
			t.Errorf("%s, damaged: got %+v", name, got)
		}
	}
}
