package data

import (
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// handovers are the ways in which store.server takes over what db.server writes at /data.
var handovers = map[string]struct{ before, taker string }{
	"a volume": {database, "volumes: {data: {renamed_from: db/data}}\n" + database},
	"a folder": {
		install("plain", folder("/srv/pg"), container("server", mounts("/srv/pg:/data"))),
		install("plain", container("server", mounts("/srv/pg:/data"))),
	},
}

// changesOfContainers records each start and stop from now on, as "VERB MODULE.ID".
func (s site) changesOfContainers(ids ...string) *[]string {
	var seen []string
	s.Engine.Before = func(verb, name string) error {
		for _, id := range ids {
			if name == s.root("a").ContainerName(id) && (verb == "start" || verb == "stop") {
				seen = append(seen, verb+" "+id)
			}
		}
		return nil
	}
	return &seen
}

func TestAContainerStopsBeforeAnotherTakesOverItsData(t *testing.T) {
	for name, c := range handovers {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, c.before)
			s.Module("db", install("other", container("server")))
			s.Module("store", c.taker)
			s.Declare("a=store, db")
			seen := s.changesOfContainers("db.server", "store.server")
			s.apply()
			if stop := slices.Index(*seen, "stop db.server"); stop < 0 || stop > slices.Index(*seen, "start store.server") {
				t.Errorf("two servers wrote there at once: %q", *seen)
			}
			s.has("a/store.server:/data/row")
			s.settled()
		})
	}
}

func TestAContainerThatGoesOnSharingIsNotStopped(t *testing.T) {
	shared := handovers["a folder"]
	s := withRow(t, shared.before)
	s.Module("store", shared.taker)
	s.Declare("a=db, store")
	seen := s.changesOfContainers("db.server")
	s.apply()
	if len(*seen) > 0 {
		t.Errorf("got %q", *seen)
	}
}

func TestARevertStartsNoServerOnDataThatAnIrreversibleModuleHasTaken(t *testing.T) {
	for name, c := range handovers {
		for _, modules := range []string{"store", "store, db"} {
			t.Run(name+" with "+modules, func(t *testing.T) {
				s := withRow(t, c.before)
				s.Module("db", install("other", container("server")))
				s.Module("store", "revert: false\n"+c.taker+"  - {id: check, type: run, command: 'false'}\n")
				s.Declare("a=" + modules)
				_, err := s.try()
				fleettest.RequireError(t, err, fault.Failed, "store.check")
				s.has("a/store.server:/data/row")
				if running := imagetest.Must(s.Engine.Running(t.Context())); len(running) != 1 {
					t.Errorf("running: %+v", running)
				}
			})
		}
	}
}

func TestARevertGivesDataBackToTheContainerThatHadIt(t *testing.T) {
	for name, c := range handovers {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, c.before)
			s.Module("db", install("other", container("server")))
			s.Module("store", c.taker+"  - {id: check, type: run, command: 'false'}\n")
			s.Declare("a=store, db")
			_, err := s.try()
			fleettest.RequireError(t, err, fault.Failed, "store.check")
			s.has("a/db.server:/data/row")
		})
	}
}
