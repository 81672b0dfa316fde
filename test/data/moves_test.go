package data

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAMoveIsRefusedUntilTheDataIsAbandoned(t *testing.T) {
	// removeLongAgo leaves no kept release with the module.
	removeLongAgo := func(s site) {
		s.Declare("a=note", "b")
		for edition := range 7 {
			s.Module("note", fmt.Sprintf("install: [{id: note, type: file, path: /note, content: '%d'}]", edition))
			s.apply()
		}
	}
	emptyOldNode := func(s site) {
		s.Declare("b")
		imagetest.Must(s.run(imagetest.Must(rollout.StartEmptying(s.t.Context(), s.Open(), []string{"a"}))))
	}
	for name, c := range map[string]struct {
		before  func(site)
		nodes   []string
		targets []string
	}{
		"in one apply":                      {nodes: []string{"a", "b=db"}},
		"to a node that is new":             {nodes: []string{"a", "b", "c=db"}},
		"with only the new node applied":    {nodes: []string{"a", "b=db"}, targets: []string{"b"}},
		"with the old node deleted":         {nodes: []string{"b=db"}},
		"with a new name":                   {nodes: []string{"a", "b={name: store, module: db}"}},
		"with renamed_from":                 {nodes: []string{"b={name: store, module: db, renamed_from: db}"}},
		"in two applies":                    {before: removeLongAgo, nodes: []string{"a", "b=db"}},
		"in two, with the old node deleted": {before: removeLongAgo, nodes: []string{"b=db"}},
		"with the old node emptied":         {before: emptyOldNode, nodes: []string{"b=db"}},
		"with the old node not answering": {
			before: func(s site) { s.Write("a/var/lib/outfit/ledger.json", "{") }, nodes: []string{"a", "b=db"}, targets: []string{"b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := withRow(t, database)
			if c.before != nil {
				c.before(s)
			}
			s.Declare(c.nodes...)
			s.refuses("--abandon-data a/db", c.targets...)
			if p := s.apply(append(c.targets, "a/db")...); fmt.Sprint(p.Abandoned) != "[a/db]" {
				t.Errorf("the plan abandons %v", p.Abandoned)
			}
			imagetest.Must(os.Stat(s.Path("volumes/" + s.root("a").VolumeName("db", "data") + "/row")))

			s.Declare(append(c.nodes, "d=db")...)
			s.requireChanges(s.apply("d"), "create db/data")
		})
	}
}

func TestARollbackDoesNotStartOnAVolumeThatHasBeenEmptied(t *testing.T) {
	s := withRow(t, database)
	s.Declare("a", "b=db")
	s.apply("a/db")
	s.write("b/db.server:/data/later")
	s.Remove("volumes/" + s.root("a").VolumeName("db", "data") + "/row")
	fleettest.RequireError(t, s.tryRollBack("1"), fault.Refused, "--abandon-data b/db")
}

func TestAModuleMovesFreelyWithNoDataOrOnceThatIsCopied(t *testing.T) {
	s := newSite(t)
	s.Module("db", install("data", folder("/srv/db"), container("server", mounts("/srv/db:/rows"))))
	s.Declare("a=db", "b")
	s.apply()
	s.Declare("a", "b=db")
	s.apply()
	s.write("b/db.server:/rows/row")
	s.Declare("a=db", "b")
	s.refuses("in the folder /srv/db")
	s.Write("a/srv/db/row", "")
	s.apply()
	s.has("a/db.server:/rows/row")
}

func TestAbandoningWhatIsNotLeftBehindIsAnError(t *testing.T) {
	s := withRow(t, database)
	for _, value := range []string{"a/db", "a/typo", "nowhere/db"} {
		_, err := s.try(value)
		fleettest.RequireError(t, err, fault.Invalid, "matches nothing")
	}
	s.Declare("a", "b=db")
	_, err := s.try("a/typo")
	fleettest.RequireError(t, err, fault.Invalid, "it would leave that of a/db")

	s.Declare("a", "b")
	s.apply("a/db")
	s.Declare("a", "b=db")
	s.apply()
}

func TestARenamedNodeHasLeftNoDataBehind(t *testing.T) {
	s := withRow(t, database)
	s.Declare("first=db", "b=db")
	s.Write("outfit.yaml", strings.Replace(s.Read("outfit.yaml"), "root: first", "root: a", 1))
	s.requireChanges(s.apply(), "create db/data")
	s.has("a/db.server:/data/row")
}
