package data

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// stranger starts a container that isn't Outfit's, with a mount in the terms of node a and its module db.
func (s site) stranger(mount string) {
	theirs := engine.Spec{Name: "compose-db-1", ImageTag: "theirs"}
	theirs.Command = enginetest.Shell("sleep 999")
	theirs.Network = resource.NoNetwork
	var volume resource.Volume
	imagetest.Check(volume.UnmarshalText([]byte(mount)))
	if volume.Named() {
		volume.Source = s.root("a").VolumeName("db", volume.Source)
	} else {
		volume.Source = s.root("a").Real(volume.Source)
	}
	theirs.Volumes = []resource.Volume{volume}
	imagetest.Check(s.Engine.LoadImage(s.t.Context(), theirs.ImageTag, oci.Runnable{}, ""))
	imagetest.Check(s.Engine.Create(s.t.Context(), theirs))
	imagetest.Check(s.Engine.Start(s.t.Context(), theirs.Name))
}

func newSharedSite(t *testing.T) site {
	s := newSite(t)
	for _, file := range []string{"srv/stack/pg/base/1", "srv/stack/pg2/1", "srv/app.db", "run/pg/lock", "etc/localtime"} {
		s.Write("a/"+file, "")
	}
	imagetest.Check(os.Symlink("stack/pg", s.Path("a/srv/link")))
	imagetest.Check(syscall.Mknod(s.Path("a/srv/socket"), syscall.S_IFSOCK|0o600, 0))
	s.Declare("a=db")
	return s
}

func TestANewMountIsRefusedWhileAStrangerWritesThere(t *testing.T) {
	for _, c := range []struct {
		theirs, ours string
		refused      bool
	}{
		{"/srv/stack/pg:/d", "/srv/stack/pg:/d", true},
		{"/srv/link:/d", "/srv/stack/pg:/d", true},
		{"/srv/stack/pg:/d", "/srv/link:/d", true},
		{"/srv/stack:/d", "/srv/stack/pg:/d", true},
		{"/srv/stack/pg/base:/d", "/srv/link:/d", true},
		{"/srv/app.db:/d", "/srv/app.db:/d", true},
		{"data:/d", "data:/d", true},
		{"/srv/stack/pg2:/d", "/srv/stack/pg:/d", false},
		{"/srv/stack/pg:/d:ro", "/srv/stack/pg:/d", false},
		{"/srv/stack/pg:/d", "/srv/stack/pg:/d:ro", false},
		{"/:/host", "/srv/stack/pg:/d", false},
		{"/srv/stack/pg:/d", "/:/host", false},
		{"/run/pg:/d", "/run/pg:/d", false},
		{"/etc/localtime:/d", "/etc/localtime:/d", false},
		{"/srv/stack:/d", "data:/d", false},
	} {
		t.Run(fmt.Sprint(c.theirs, " and ", c.ours), func(t *testing.T) {
			s := newSharedSite(t)
			s.stranger(c.theirs)
			s.Module("db", install("plain", container("server", mounts(c.ours))))
			if c.refused {
				s.refuses("the container compose-db-1")
				imagetest.Check(s.Engine.Stop(t.Context(), "compose-db-1"))
			}
			s.apply()
		})
	}
}

func TestAnImportedStackDoesNotStartWithoutComposesData(t *testing.T) {
	// create makes a volume as an engine does for a container, with a row in it.
	create := func(s site, name string, labels map[string]string) {
		theirs := engine.Spec{Name: name, ImageTag: "theirs", SharedLabels: labels}
		theirs.Network = resource.NoNetwork
		theirs.Volumes = []resource.Volume{{Source: name, Target: "/data"}}
		imagetest.Check(s.Engine.LoadImage(s.t.Context(), theirs.ImageTag, oci.Runnable{}, ""))
		imagetest.Check(s.Engine.Create(s.t.Context(), theirs))
		s.Write("volumes/"+name+"/row", "")
	}
	start := func(t *testing.T, stack string) site {
		s := newSite(t)
		create(s, stack+"_data", map[string]string{"com.docker.compose.project": stack, "com.docker.compose.volume": "data"})
		s.Module("my-db", database)
		s.Declare("a=my-db")
		return s
	}
	t.Run("until it is copied", func(t *testing.T) {
		s := start(t, "my_db")
		s.refuses("Compose's volume my_db_data")
		create(s, s.root("a").VolumeName("my-db", "data"), nil)
		s.requireChanges(s.apply(), "reuse my-db/data")
		s.has("a/my-db.server:/data/row")
	})
	t.Run("since it last changed", func(t *testing.T) {
		s := start(t, "my_db")
		ours := s.root("a").VolumeName("my-db", "data")
		create(s, ours, nil)
		time.Sleep(clockTick)
		s.Write("volumes/my_db_data/later", "")
		s.refuses("move the files of " + ours + " on a aside, then copy the files of my_db_data on a into it")
		s.Write("volumes/"+ours+"/later", "")
		s.apply()
		s.has("a/my-db.server:/data/later")
	})
	t.Run("or abandoned", func(t *testing.T) {
		s := start(t, "my_db")
		s.requireChanges(s.apply("a/my-db"), "create my-db/data")
		s.Module("my-db", install("other", container("server", mounts("data:/data"))))
		s.apply()
		s.lacks("a/my-db.server:/data/row")
	})
	t.Run("unless it is another stack's", func(t *testing.T) {
		s := start(t, "wiki")
		s.requireChanges(s.apply(), "create my-db/data")
	})
}

func TestASocketIsNeverRefused(t *testing.T) {
	s := newSharedSite(t)
	s.stranger("/srv/socket:/s")
	s.Module("db", install("plain", container("server", mounts("/srv/socket:/s"))))
	s.apply()
}

func TestASharedAccessAllowsASecondWriter(t *testing.T) {
	s := newSharedSite(t)
	s.stranger("/srv/stack/pg:/d")
	body := install("plain", folder("/srv/stack/pg"), container("server", mounts("/srv/stack/pg:/d")))
	for _, accesses := range []string{"[/srv/stack]", "[{path: /srv/stack/pg2, shared: true}]"} {
		s.Module("db", "accesses: "+accesses+"\n"+body)
		s.refuses("accesses: [{path: /srv/stack/pg, shared: true}]")
	}
	s.Module("db", "accesses: [{path: /srv/stack/pg, shared: true}]\n"+body)
	s.apply()
	s.settled()
}

func TestARepairAnUpdateARenameAndARollbackAreNotRefusedForAStranger(t *testing.T) {
	s := newSharedSite(t)
	s.Module("db", install("plain", container("server", mounts("/srv/stack/pg:/d"))))
	s.apply()
	s.stranger("/srv/stack/pg:/d")
	imagetest.Check(s.Engine.Remove(t.Context(), s.root("a").ContainerName("db.server")))
	s.apply()
	s.Module("db", install("other", container("main", mounts("/srv/link:/d"))))
	s.apply()
	s.Declare("a={name: store, module: db, renamed_from: db}")
	s.apply()
	s.Module("db", install("other", container("main", mounts("/srv/link:/d:ro"))))
	s.apply()
	s.Module("db", install("other", container("main", mounts("/srv/link:/d"))))
	s.refuses("compose-db-1")
	s.rollBack("4")
}

func TestStatusNamesAStrangerThatBeginsToWriteLater(t *testing.T) {
	for _, c := range []struct {
		theirs, accesses string
		want             inventory.State
	}{
		{"/srv/link:/d", "[]", inventory.Unhealthy},
		{"data:/d", "[]", inventory.Unhealthy},
		{"/srv/link:/d", "[{path: /srv/stack, shared: true}]", inventory.OK},
		{"/srv/link:/d:ro", "[]", inventory.OK},
		{"/:/host", "[]", inventory.OK},
	} {
		t.Run(c.theirs+c.accesses, func(t *testing.T) {
			s := newSharedSite(t)
			s.Module("db", "accesses: "+c.accesses+"\n"+install("plain", container("server", mounts("/srv/stack/pg:/d", "data:/data"))))
			s.apply()
			s.stranger(c.theirs)
			node := imagetest.Must(inventory.Status(t.Context(), s.Open(), nil)).Nodes[0]
			isNamed := slices.ContainsFunc(node.Resources, func(r inventory.ResourceStatus) bool {
				return r.ID == "db.server" && strings.Contains(fmt.Sprint(r.Problems), "the container compose-db-1")
			})
			if node.State != c.want || isNamed != (c.want == inventory.Unhealthy) {
				t.Errorf("got %+v, want it %s", node, c.want)
			}
		})
	}
}
