package data

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (s site) tryMove(ctx context.Context, command ...string) (rollout.Plan, error) {
	r := s.start(command)
	defer r.Close()
	r.MoveData = true
	p, err := r.Plan(ctx, func([]gate.Result) {})
	if err == nil {
		_, err = r.Apply(ctx, p, rollout.Options{Batch: 1})
	}
	return p, err
}

func (s site) move() rollout.Plan {
	s.t.Helper()
	p, err := s.tryMove(s.t.Context())
	if err != nil {
		s.t.Fatalf("%v\n%s", err, s.Log())
	}
	return p
}

func (s site) runs(node string) bool {
	return imagetest.Must(s.Engine.Inspect(s.t.Context(), s.root(node).ContainerName("db.server"))).Running()
}

func (s site) volumeFile(node, name string) string {
	return "volumes/" + s.root(node).VolumeName("db", "data") + "/" + name
}

// writeWhenStopped has the module on a write a last row, once the live copy is over.
func (s site) writeWhenStopped(file string) {
	s.Engine.Before = func(verb, name string) error {
		if verb == "stop" && name == s.root("a").ContainerName("db.server") {
			s.Write(file, "last")
		}
		return nil
	}
}

func TestAMoveCarriesWhatWasWrittenUntilTheStop(t *testing.T) {
	for name, c := range map[string]struct{ body, volume string }{
		"a volume":          {database, "data"},
		"an image's volume": {install("data", container("server", "init: true")), volume.ImplicitName("db.server", "/data")},
		"a folder":          {install("plain", folder("/srv/db"), container("server", mounts("/srv/db:/data"))), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, c.body)
			last := "a/srv/db/last"
			if c.volume != "" {
				last = "volumes/" + s.root("a").VolumeName("db", c.volume) + "/last"
			}
			s.Declare("a", "b=db")
			s.refuses("--move-data")
			s.writeWhenStopped(last)
			if p := s.move(); len(p.Moves) != 1 || len(p.Moves[0].Volumes) != 1 {
				t.Errorf("the moves are %+v", p.Moves)
			}
			s.has("b/db.server:/data/row")
			s.has("b/db.server:/data/last")
			s.settled()
			if s.Read(last) != "last" {
				t.Error("the old data is gone")
			}
			fleettest.RequireError(t, s.tryRollBack("1"), fault.Refused, "is superseded")
			s.Declare("a=db", "b")
			s.refuses("is superseded")
		})
	}
}

func TestAFileThatIsMountedOnItsOwnMoves(t *testing.T) {
	s := newSite(t)
	s.Module("db", install("plain", container("server", mounts("/srv/db.sqlite:/db"))))
	s.Write("a/srv/db.sqlite", "rows")
	s.Write("b/srv/db.sqlite", "")
	s.Declare("a=db", "b")
	s.apply()
	s.Declare("a", "b=db")
	s.move()
	if got := s.Read("b/srv/db.sqlite"); got != "rows" {
		t.Errorf("the file has %q", got)
	}
}

func TestDataMovesOnAndBackAndOverwritesNoOlderVolume(t *testing.T) {
	s := withRow(t, database)
	for i, node := range []string{"b", "c", "a"} {
		s.Declare(strings.Fields(strings.Replace("a b c", node, node+"=db", 1))...)
		s.move()
		s.write(fmt.Sprintf("%s/db.server:/data/%d", node, i))
	}
	for _, row := range []string{"row", "0", "1"} {
		s.has("a/db.server:/data/" + row)
	}
	s.requireListed("a db/data superseded 1", "a db/data in-use 4", "b db/data superseded 2", "c db/data superseded 3")
	s.settled()
	imagetest.Must(s.removeVolume(s.root("a").VolumeName("db", "data")))

	r := imagetest.Must(rollout.StartRollback(t.Context(), s.OpenBare(project.WithState), "", nil))
	r.MoveData = true
	imagetest.Must(s.run(r))
	s.has("c/db.server:/data/2")
}

func TestASupersededVolumeIsUsedOnlyIfItsSuccessorIsAbandoned(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a", "b=db")
	s.move()
	s.Remove(s.volumeFile("b", "row"))
	fleettest.RequireError(t, s.tryRollBack("1"), fault.Refused, "is superseded")
	s.rollBack("1", spec.Instance{Node: "b", Module: "db"})
	s.has("a/db.server:/data/row")
	s.requireListed("a db/data in-use 1", "b db/data unused 0")
}

func TestConsumersAndSecretsFollowAMove(t *testing.T) {
	s := newSite(t)
	s.Module("db", "provides: [database]\ngrants: {database: /grants}\nown_secrets: {admin: {path: /admin}}\n"+database)
	s.Module("app", "requires: [database]\nsecrets: {database: /password}\ninstall: [{id: as, type: file, path: /as, content: '${bound:database:as}'}]")
	s.Declare("a=db", "b", "c=app")
	s.apply()
	s.write("a/db.server:/data/row")
	admin, login := s.Read("a/admin"), s.Read("c/as")
	s.Declare("a", "b=db", "c=app")
	s.move()
	if admin == "" || s.Read("b/admin") != admin || s.Read("c/as") != login {
		t.Errorf("the secret %q became %q, and the login %q became %q", admin, s.Read("b/admin"), login, s.Read("c/as"))
	}
	s.settled()
}

func TestAModuleThatCannotStartOnItsNewNodeGoesBack(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a", "b=db")
	s.Engine.Before = func(verb, name string) error {
		if verb == "start" && name == s.root("b").ContainerName("db.server") {
			return errors.New("no start")
		}
		return nil
	}
	_, err := s.tryMove(t.Context())
	fleettest.RequireError(t, err, fault.Failed, "every node is back")
	s.Engine.Before = nil
	s.write("a/db.server:/data/later")
	imagetest.Check(os.Remove(s.Path(s.volumeFile("a", "row"))))
	s.refuses("unfinished copy")
	s.move()
	s.has("b/db.server:/data/later")
	s.lacks("b/db.server:/data/row")
}

func TestAFailureAfterTheModuleHasRunOnItsNewNodeRevertsNothing(t *testing.T) {
	s := withRow(t, database)
	s.Module("other", "install: [{id: fails, type: run, command: 'false'}]")
	s.Declare("a", "b=db,other")
	_, err := s.tryMove(t.Context())
	fleettest.RequireError(t, err, fault.Failed, "may have changed there")
	if s.runs("a") {
		t.Fatal("it runs on the old data")
	}
	s.write("b/db.server:/data/later")
	s.Declare("a", "b=db")
	s.apply()
	s.has("b/db.server:/data/later")
}

func TestWhatCannotBeMovedIsRefusedBeforeAnythingChanges(t *testing.T) {
	inFolder := install("plain", folder("/srv/db"), container("server", mounts("/srv/db:/data")))
	for says, c := range map[string]struct {
		body           string
		nodes, targets []string
		before         func(site)
	}{
		"which this doesn't apply":    {database, []string{"a", "b=db"}, []string{"b"}, func(site) {}},
		"would take the data of a/db": {database, []string{"a", "b=db", "c=db"}, nil, func(site) {}},
		"no single volume": {database, []string{"a", "b=db"}, nil, func(s site) {
			s.Module("db", install("plain", container("server", mounts("rows:/rows"))))
		}},
		"writes": {database, []string{"a", "b=db"}, nil, site.startStranger},
		"has files of its own": {inFolder, []string{"a=db", "b"}, nil, func(s site) {
			s.Declare("a", "b=db")
			s.move()
			s.write("b/db.server:/data/later")
		}},
	} {
		t.Run(says, func(t *testing.T) {
			s := withRow(t, c.body)
			c.before(s)
			s.Declare(c.nodes...)
			s.Engine.Before = func(verb, name string) error { return fmt.Errorf("the engine was told to %s %s", verb, name) }
			_, err := s.tryMove(t.Context(), c.targets...)
			fleettest.RequireError(t, err, fault.Refused, says)
		})
	}
}

// startStranger has someone else's container write the volume on a.
func (s site) startStranger() {
	theirs := engine.Spec{Name: "theirs", ImageTag: imagetest.Must(s.Engine.Running(s.t.Context()))[0].Image}
	theirs.Command = enginetest.Shell("sleep 999")
	theirs.Volumes = []resource.Volume{{Source: s.root("a").VolumeName("db", "data"), Target: "/data"}}
	imagetest.Check(errors.Join(s.Engine.Create(s.t.Context(), theirs), s.Engine.Start(s.t.Context(), "theirs")))
}

func TestAMoveGoesBackIfTheDataIsNotAtRestForTheLastCopy(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a", "b=db")
	r := s.start(nil)
	defer r.Close()
	r.MoveData = true
	p := imagetest.Must(r.Plan(t.Context(), func([]gate.Result) {}))
	s.startStranger()
	_, err := r.Apply(t.Context(), p, rollout.Options{Batch: 1})
	fleettest.RequireError(t, err, fault.Failed, "the container theirs still writes")
	s.has("a/db.server:/data/row")
}

func TestAFolderThatBothNodesShareIsNotMovedOntoItself(t *testing.T) {
	s := newSite(t)
	s.Module("db", install("plain", container("server", mounts("data:/data", "/srv/share:/share"))))
	for _, node := range []string{"a", "b"} {
		imagetest.Check(errors.Join(os.MkdirAll(s.Path("share"), 0o700), os.MkdirAll(s.Path(node+"/srv"), 0o700)))
		imagetest.Check(os.Symlink(s.Path("share"), s.Path(node+"/srv/share")))
	}
	s.Declare("a=db", "b")
	s.apply()
	s.write("a/db.server:/data/row")
	s.Declare("a", "b=db")
	_, err := s.tryMove(t.Context())
	fleettest.RequireError(t, err, fault.Refused, "it shares /srv/share with b")
	s.has("a/db.server:/data/row")
}

func TestAMoveThatIsCutOffAtAnyStepLosesNoRow(t *testing.T) {
	t.Parallel()
	for step, finished := 1, false; !finished; step++ {
		s := newSerialSite(t)
		s.Module("db", "provides: [database]\n"+database)
		s.Module("app", "requires: [database]")
		s.Declare("a=db", "b=app")
		s.apply()
		s.write("a/db.server:/data/row")
		s.Declare("a", "b=db,app")

		ctx, cancel := context.WithCancel(t.Context())
		r := s.startCutOff(step, cancel)
		r.MoveData = true
		p, err := r.Plan(ctx, func([]gate.Result) {})
		imagetest.Check(err)
		_, _ = r.Apply(ctx, p, rollout.Options{Batch: 1}) // it may yet have got through
		r.Close()
		finished = ctx.Err() == nil
		cancel()

		// The nodes' timers revert what isn't confirmed, and wherever the module then runs, it takes a row.
		rows := []string{"row"}
		for _, when := range []string{"cut-off", "reverted"} {
			if s.runs("a") && s.runs("b") {
				t.Fatalf("step %d: it runs on both nodes", step)
			}
			for _, node := range []string{"a", "b"} {
				if s.runs(node) {
					s.write(node + "/db.server:/data/" + when)
					rows = append(rows, when)
				}
			}
			s.revertUnconfirmed("a", "b")
		}
		if _, err := s.tryMove(t.Context()); err != nil {
			t.Fatalf("step %d: %v\n%s", step, err, s.Log())
		}
		for _, row := range rows {
			if err := s.exec("test -e", "b/db.server:/data/"+row); err != nil || s.runs("a") {
				t.Fatalf("step %d: the row %s: %v\n%s", step, row, err, s.Log())
			}
		}
		s.settled()
		s.Close()
		if finished && step < 10 {
			t.Fatalf("a move has only %d steps", step)
		}
	}
}

// startCutOff returns a rollout that calls cancel when its agents reach a point, counted over all their journals.
func (s site) startCutOff(point int, cancel func()) *rollout.Rollout {
	f := s.Open()
	var passed atomic.Int64
	f.Local.Checkpoint = func() {
		if passed.Add(1) == int64(point) {
			cancel()
		}
	}
	return imagetest.Must(rollout.Start(s.t.Context(), f, nil, rollout.ToApply))
}

func (s site) revertUnconfirmed(nodes ...string) {
	for _, node := range nodes {
		imagetest.Check(s.OpenBare(project.WithState).Visit(s.t.Context(), node, func(client *protocol.Client) error {
			if !client.Release.Timed() {
				return nil
			}
			_, err := client.Revert(s.t.Context(), protocol.Revert{Release: client.Release.ID}, func(protocol.Event) {})
			return err
		}))
	}
}

func TestTheNewestDataOfAMoveIsNotRemovedBeforeTheSuperseded(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a", "b=db")
	s.move()
	s.Declare("a=db", "b")
	s.move()
	s.Declare("a", "b")
	s.apply()
	s.requireListed("a db/data superseded 1", "a db/data newest 1", "b db/data superseded 1")
	s.refusesRemoval(fault.Refused, s.root("a").VolumeName("db", "data")+"-2", "has the newest data of db")
}
