package data

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var copyHint = regexp.MustCompile(`copy the files of (\S+) on \S+ into (?:a new volume )?(\S+) on `)

// copyAsHinted follows a refusal's hint to the letter. It fails if that would overwrite anything.
func (s site) copyAsHinted(refusal error) {
	s.t.Helper()
	fleettest.RequireError(s.t, refusal, fault.Refused, "copy the files of")
	names := copyHint.FindStringSubmatch(refusal.Error())
	from, to := s.Path("volumes/"+names[1]), s.Path("volumes/"+names[2])
	if files, _ := os.ReadDir(to); len(files) > 0 {
		s.t.Fatalf("%s has data of its own: %v", to, refusal)
	}
	helper := engine.Spec{Name: "copy-" + names[2], ImageTag: "theirs"}
	helper.Network = resource.NoNetwork
	helper.Volumes = []resource.Volume{{Source: names[2], Target: "/to"}}
	imagetest.Check(s.Engine.LoadImage(s.t.Context(), helper.ImageTag, oci.Runnable{}, ""))
	imagetest.Check(s.Engine.Create(s.t.Context(), helper))
	imagetest.Check(os.CopyFS(to, os.DirFS(from)))
}

// movedWithCopy returns a site whose db has moved from a to b with its row, and has written another there.
func movedWithCopy(t *testing.T) site {
	s := withRow(t, database)
	s.Declare("a", "b=db")
	_, err := s.try()
	s.copyAsHinted(err)
	s.apply()
	s.write("b/db.server:/data/later")
	return s
}

func TestRollingBackAMoveIsRefusedUntilTheDataIsCopiedBack(t *testing.T) {
	s := movedWithCopy(t)
	err := s.tryRollBack("")
	fleettest.RequireError(t, err, fault.Refused, "would start on older data")
	s.copyAsHinted(err)
	s.rollBack("")
	s.has("a/db.server:/data/later")
	s.Declare("a=db", "b")
	s.settled()

	// With two volumes on a, the hint names the later one.
	s.write("a/db.server:/data/last")
	s.Declare("a", "b")
	s.apply()
	s.Declare("a", "b=db")
	_, err = s.try()
	s.copyAsHinted(err)
	s.apply()
	s.has("b/db.server:/data/last")
}

func TestGoingForwardAgainOverwritesNeitherSide(t *testing.T) {
	start := func(t *testing.T) site {
		s := movedWithCopy(t)
		s.rollBack("", spec.Instance{Node: "b", Module: "db"})
		s.lacks("a/db.server:/data/later")
		s.write("a/db.server:/data/since")
		return s
	}
	t.Run("with a copy", func(t *testing.T) {
		s := start(t)
		_, err := s.try()
		s.copyAsHinted(err)
		s.apply()
		s.has("b/db.server:/data/since")
		s.settled()
		imagetest.Must(os.Stat(s.Path("volumes/" + s.root("b").VolumeName("db", "data") + "/later")))
	})
	t.Run("to the data that was abandoned", func(t *testing.T) {
		s := start(t)
		s.refuses("to go back to the older data, add --abandon-data a/db")
		s.apply("a/db")
		s.has("b/db.server:/data/later")
	})
}

func TestARollbackReturnsToAbandonedData(t *testing.T) {
	start := func(t *testing.T) site {
		s := withRow(t, database)
		s.Declare("a", "b=db")
		s.apply("a/db")
		return s
	}
	t.Run("at once if nothing was written since", func(t *testing.T) {
		s := start(t)
		s.rollBack("")
		s.has("a/db.server:/data/row")
	})
	t.Run("or else when told to", func(t *testing.T) {
		s := start(t)
		s.write("b/db.server:/data/later")
		fleettest.RequireError(t, s.tryRollBack(""), fault.Refused, "to go back to the older data, add --abandon-data b/db")
		s.rollBack("", spec.Instance{Node: "b", Module: "db"})
		s.has("a/db.server:/data/row")
	})
}

func TestARollbackWithinANodeKeepsNewerData(t *testing.T) {
	s := withRow(t, database)
	s.Module("db", install("plain", container("server", mounts("rows:/data"))))
	s.refuses("at the top of modules/db/module.yaml")
	s.apply("a/db")
	s.write("a/db.server:/data/later")
	s.copyAsHinted(s.tryRollBack(""))
	s.rollBack("")
	s.has("a/db.server:/data/later")
}

func TestRollingBackAFoldersMoveIsRefusedUntilItIsCopiedBack(t *testing.T) {
	s := withRow(t, install("plain", folder("/srv/db"), container("server", mounts("/srv/db:/data"))))
	s.Write("b/srv/db/row", "")
	s.Declare("a", "b=db")
	s.apply()
	time.Sleep(20 * time.Millisecond) // a file's times go by the kernel's tick
	s.write("b/db.server:/data/later")
	fleettest.RequireError(t, s.tryRollBack(""), fault.Refused, "move /srv/db on a aside")
	imagetest.Check(os.Rename(s.Path("a/srv/db"), s.Path("a/srv/db.old")))
	imagetest.Check(os.CopyFS(s.Path("a/srv/db"), os.DirFS(s.Path("b/srv/db"))))
	s.rollBack("")
	s.has("a/db.server:/data/later")
}
