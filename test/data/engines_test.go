package data

import (
	"testing"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// withNewEngine returns a site whose node a has turned to Podman since it removed db, and the Docker that has its row.
func withNewEngine(t *testing.T) (site, *enginetest.Fake) {
	s := withRow(t, database)
	s.Declare("a", "b")
	s.apply()
	docker := s.Engine
	s.Engine = enginetest.NewFake(engine.Podman)
	s.Engine.VolumeFolder = s.Path("podman")
	return s, docker
}

func TestAVolumeInTheNodesFormerEngineIsNotTakenForEmpty(t *testing.T) {
	s, docker := withNewEngine(t)
	s.Module("web", install("other", container("main", mounts("cache:/cache"))))
	s.Declare("a=web", "b")
	s.apply()
	s.Declare("a=web", "b=db")
	s.refuses("--abandon-data a/db")
	s.Declare("a=db", "b")
	s.refuses("is in docker's volume")
	s.requireChanges(s.apply("a/db"), "create db/data")
	s.write("a/db.server:/data/later")
	s.settled()

	s.Declare("a", "b")
	s.apply()
	s.Engine = docker
	s.Declare("a=db", "b")
	s.refuses("older data")
	s.apply("a/db")
	s.has("a/db.server:/data/row")
}

func TestAVolumeThatIsCopiedToTheNewEngineIsUsed(t *testing.T) {
	for _, name := range []string{"data", "data-2"} {
		t.Run(name, func(t *testing.T) {
			s, _ := withNewEngine(t)
			s.Declare("a=db", "b")
			s.refuses("a new volume " + s.root("a").VolumeName("db", "data-2"))
			copied := s.root("a").VolumeName("db", name)
			helper := engine.Spec{Name: "copy", ImageTag: "theirs"}
			helper.Network = resource.NoNetwork
			helper.Volumes = []resource.Volume{{Source: copied, Target: "/to"}}
			imagetest.Check(s.Engine.LoadImage(t.Context(), helper.ImageTag, oci.Runnable{}, ""))
			imagetest.Check(s.Engine.Create(t.Context(), helper))
			s.Write("podman/"+copied+"/row", "")
			s.apply()
			s.has("a/db.server:/data/row")
			s.settled()
		})
	}
}
