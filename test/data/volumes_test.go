package data

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/volumes"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// requireListed takes each volume as "NODE NAME STATE FILES".
func (s site) requireListed(want ...string) {
	s.t.Helper()
	var got []string
	for _, v := range imagetest.Must(volumes.List(s.t.Context(), s.OpenBare(project.WithState), nil)) {
		got = append(got, fmt.Sprint(v.Node, " ", v.Name, " ", v.State, " ", v.Size.Files))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		s.t.Fatalf("the volumes are %q, want %q", got, want)
	}
}

func (s site) removeVolume(name string) ([]volumes.Volume, error) {
	return volumes.Remove(s.t.Context(), s.Open(), "a", []string{name}, func([]volumes.Volume) error { return nil })
}

func (s site) refusesRemoval(kind fault.Kind, name, says string) {
	s.t.Helper()
	_, err := s.removeVolume(name)
	fleettest.RequireError(s.t, err, kind, says)
}

// leftBehind returns a site whose node a has a volume with a row that nothing uses, and that volume's source.
func leftBehind(t *testing.T) (site, string) {
	s := withRow(t, database)
	s.Declare("a", "b")
	s.apply()
	return s, s.root("a").VolumeName("db", "data")
}

func TestOnlyAVolumeThatNothingUsesOrDeclaresIsRemoved(t *testing.T) {
	for name, c := range map[string]struct{ body, label string }{
		"named":      {database, "db/data"},
		"an image's": {install("data", container("server", "init: true")), "db.server:/data"},
	} {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, c.body)
			s.requireListed("a " + c.label + " in-use 1")
			s.refusesRemoval(fault.Refused, c.label, "in use by db.server")
			s.refusesRemoval(fault.Invalid, "db/typo", "it has no volume")
			s.Declare("a", "b")
			s.apply()
			s.Declare("a=db", "b")
			s.refusesRemoval(fault.Refused, c.label, "the project declares")
			s.Declare("a={name: store, module: db, renamed_from: db}", "b")
			s.refusesRemoval(fault.Refused, c.label, "the project declares")
			s.requireListed("a " + c.label + " unused 1")

			s.Declare("a", "b")
			if removed := imagetest.Must(s.removeVolume(c.label)); len(removed) != 1 || fmt.Sprint(removed[0].Rollbacks) != "[1]" {
				t.Errorf("removed %+v", removed)
			}
			s.requireListed()
			if record := imagetest.Must(journal.Read(s.Path("a/var/lib/outfit"))); len(record.Volumes)+len(record.Marks) > 0 {
				t.Errorf("the ledger still has %v and %v", record.Volumes, record.Marks)
			}
		})
	}
}

func TestAFolderIsListedAndNeverRemoved(t *testing.T) {
	s := withRow(t, install("plain", folder("/srv/db"), container("server", mounts("/srv/db:/data"))))
	s.Declare("a", "b")
	s.apply()
	s.refusesRemoval(fault.Refused, "/srv/db", "delete it on the node yourself")
	s.requireListed("a /srv/db unused 1")
}

func TestAVolumeThatAStoppedStrangerMountsIsNotRemoved(t *testing.T) {
	s := withRow(t, database)
	source := s.root("a").VolumeName("db", "data")
	theirs := engine.Spec{Name: "theirs", ImageTag: imagetest.Must(s.Engine.Running(t.Context()))[0].Image}
	theirs.Volumes = []resource.Volume{{Source: source, Target: "/data", Options: "ro"}}
	imagetest.Check(s.Engine.Create(t.Context(), theirs))
	s.Declare("a", "b")
	s.apply()
	s.refusesRemoval(fault.Refused, source, "in use by the container theirs")
}

func TestARemovalNeedsAYesAndTheNodesLock(t *testing.T) {
	s, source := leftBehind(t)
	no := errors.New("no")
	if _, err := volumes.Remove(t.Context(), s.Open(), "a", []string{source}, func([]volumes.Volume) error { return no }); !errors.Is(err, no) {
		t.Fatal(err)
	}
	ledger := imagetest.Must(journal.Open(s.Path("a/var/lib/outfit"), "another"))
	s.refusesRemoval(fault.Failed, source, "holds the lock")
	imagetest.Check(ledger.Close())
	s.requireListed("a db/data unused 1")
}

func TestARemovalThatIsCutOffLeavesTheLedgerRight(t *testing.T) {
	t.Run("before the engine has deleted it", func(t *testing.T) {
		s, source := leftBehind(t)
		s.Engine.Before = func(string, string) error { return errors.New("cut off") }
		s.refusesRemoval(fault.Failed, source, "cut off")
		s.Engine.Before = nil
		s.requireListed("a db/data removing 1")
		s.Declare("a=db", "b")
		s.refuses("was being removed")
		imagetest.Must(s.removeVolume(source))
		s.requireChanges(s.apply(), "create db/data")
	})
	t.Run("after that", func(t *testing.T) {
		s, source := leftBehind(t)
		ledger := imagetest.Must(journal.Open(s.Path("a/var/lib/outfit"), "killed"))
		imagetest.Check(ledger.Write(journal.Change{Marks: map[string]*volume.Mark{source: {Reason: volume.Removing}}}))
		imagetest.Check(errors.Join(ledger.Close(), s.Engine.RemoveVolume(t.Context(), source)))
		if _, err := os.Stat(s.Path("volumes/" + source)); err == nil {
			t.Fatal("its files are still there")
		}
		s.requireListed()
		s.Declare("a=db", "b")
		s.requireChanges(s.apply(), "create db/data")
		s.requireListed("a db/data in-use 0")
	})
}
