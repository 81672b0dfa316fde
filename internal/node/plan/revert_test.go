package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func applied(resources ...resource.Resource) []Applied {
	var all []Applied
	for _, r := range resources {
		all = append(all, Applied{Resource: r})
	}
	return all
}

func TestARevertUndoesWhatTheReleaseTouchedAndNothingElse(t *testing.T) {
	conf := file("m.conf", "/conf", "1")
	app := container("m.app", resource.ContainerOptions{}, "m.conf")
	db := container("db.main", resource.ContainerOptions{})
	for name, c := range map[string]struct {
		// earlier and release edit conf, app and db, as they were before the release and after it.
		earlier, release func([]Applied)
		want, kept       string
	}{
		"a change, and what follows it": {
			release: func(a []Applied) { a[0].Resource = file("m.conf", "/conf", "2") },
			want:    "update m.conf, restart m.app",
		},
		"not what was unfinished already": {
			earlier: func(a []Applied) { a[1].Pending = true },
		},
		"that too, if the release displaced it": {
			earlier: func(a []Applied) { a[1].Pending = true },
			release: func(a []Applied) { a[1].DisplacedBy = "r2" },
			want:    "repair m.app",
		},
		"not what an earlier release displaced": {
			earlier: func(a []Applied) { a[1] = Applied{Resource: app, Pending: true, DisplacedBy: "r1"} },
		},
		"not an irreversible module": {
			release: func(a []Applied) { a[2].Resource = container("db.main", resource.ContainerOptions{User: "2"}) },
			kept:    "db",
		},
		"that too, if it was only displaced": {
			release: func(a []Applied) { a[2] = Applied{Resource: db, Pending: true, Due: true, DisplacedBy: "r2"} },
			want:    "repair db.main",
		},
	} {
		before := applied(conf, app, db)
		if c.earlier != nil {
			c.earlier(before)
		}
		now := slices.Clone(before)
		if c.release != nil {
			c.release(now)
		}
		fallback, kept := Fallback(before, now, map[string]resource.Module{"db": {Irreversible: true}})
		var steps []string
		for _, step := range Undo(fallback, Snapshot{Applied: now}) {
			steps = append(steps, fmt.Sprintf("%s %s", step.Action, step.ID))
		}
		if got := strings.Join(steps, ", "); got != c.want || strings.Join(kept, " ") != c.kept {
			t.Errorf("%s: got %q, and %v kept", name, got, kept)
		}
	}
}

func TestARevertKeepsANewGrantByItsRoleAndNotItsName(t *testing.T) {
	folder := resource.Resource{ID: "db.folder", Body: &resource.Directory{Path: "/grants"}}
	before := []Applied{{Resource: folder, Role: resource.Role{Kind: resource.GrantFolder}}}
	now := append(slices.Clone(before),
		Applied{Resource: file("db.any", "/grants/shop", ""), Role: resource.Role{Kind: resource.Grant}},
		Applied{Resource: file("db.grant-access", "/script", ""), Role: resource.Role{Kind: resource.Ordinary}},
	)
	fallback, _ := Fallback(before, now, nil)
	if steps := Undo(fallback, Snapshot{Applied: now}); len(steps) != 1 || steps[0].ID != "db.grant-access" {
		t.Errorf("got %+v", steps)
	}
}
