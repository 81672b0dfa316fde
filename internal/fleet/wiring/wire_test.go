package wiring

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

var catalogue = map[spec.Name]string{
	"base": "", "lib": "dependencies: {base: '*'}", "tool": "dependencies: {lib: '*', cache: '*'}",
	"postgres": "provides: [database], optional: [metrics]", "mysql": "provides: [database], conflicts: [database]",
	"app": "requires: [database]", "cache": "dependencies: {base: '*'}", "web": "requires: [cache]",
	"prometheus": "provides: [metrics]", "grafana": "provides: [metrics], requires: [database]", "metrics": "",
	"pooler": "provides: [database], requires: [database]", "loner": "conflicts: [base]",
	"hen": "requires: [egg]", "egg": "requires: [hen]",
	"suite": "requires: [database, postgres]", "front": "requires: [middle]", "middle": "requires: [base]", "net": "computed: overlay",
}

// place takes each node's keys by its name, and returns each node's order and bindings.
func place(t *testing.T, rest string, nodes map[string]string) (Fleet, error) {
	t.Helper()
	return placeAfter(t, state.State{}, rest, nodes)
}

func placeAfter(t *testing.T, earlier state.State, rest string, nodes map[string]string) (Fleet, error) {
	t.Helper()
	var faults yamldoc.Faults
	text := []byte("outfit: 1\nname: p\n" + rest + "\nnodes:\n")
	for name, keys := range nodes {
		text = fmt.Appendf(text, "  %s: {ssh: %s, %s}\n", name, name, keys)
	}
	project, modules := spec.ParseProject("outfit.yaml", text, &faults), map[spec.Name]*spec.Module{}
	for name, keys := range catalogue {
		modules[name] = spec.ParseModule(string(name), fmt.Appendf(nil, "{name: %s, version: 1.0.0, %s}", name, keys), &faults)
	}
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	return Place(project, modules, earlier, &faults), faults.Err()
}

func describe(f Fleet) string {
	var nodes []string
	for _, node := range slices.Sorted(maps.Keys(f.Nodes)) {
		text := string(node) + ":"
		for _, placed := range f.Nodes[node] {
			text += " " + string(placed.Module)
			for _, binding := range placed.Bindings {
				text += "<" + binding.Provider.String()
			}
		}
		nodes = append(nodes, text)
	}
	return strings.Join(nodes, "; ")
}

func TestWhatEachNodeGetsAndInWhichOrder(t *testing.T) {
	for name, c := range map[string]struct {
		rest  string
		nodes map[string]string
		want  string
	}{
		"dependencies come first, as written": {"", map[string]string{"a": "modules: [tool, postgres]"}, "a: base lib cache tool postgres"},
		"every_node comes before the node's own": {
			"every_node: [base]", map[string]string{"a": "modules: [app]", "b": "modules: [postgres, base]"}, "a: base app<b/postgres; b: base postgres",
		},
		"a provider on the node wins, and goes first": {
			"", map[string]string{"a": "modules: [app, mysql]", "b": "modules: [postgres]"}, "a: mysql app<a/mysql; b: postgres",
		},
		"the node's providers win over all": {
			"", map[string]string{"a": "modules: [app, mysql], providers: {database: b}", "b": "modules: [postgres]"}, "a: app<b/postgres mysql; b: postgres",
		},
		"the only one in the fleet spares installing one": {
			"", map[string]string{"a": "modules: [web]", "b": "modules: [tool]"}, "a: web<b/cache; b: base lib cache tool",
		},
		"each node that lacks an answer installs its own": {
			"", map[string]string{"a": "modules: [web]", "b": "modules: [web]"}, "a: base cache web<a/cache; b: base cache web<b/cache",
		},
		"what is installed for one requirement answers another": {"", map[string]string{"a": "modules: [suite]"}, "a: postgres suite<a/postgres<a/postgres"},
		"an optional one installs nothing":                      {"", map[string]string{"a": "modules: [postgres]"}, "a: postgres"},
		"an optional provider goes first":                       {"", map[string]string{"a": "modules: [postgres, prometheus]"}, "a: prometheus postgres<a/prometheus"},
		"unless that would be a cycle":                          {"", map[string]string{"a": "modules: [grafana, postgres]"}, "a: postgres<a/grafana grafana<a/postgres"},
		"a module doesn't answer itself": {
			"", map[string]string{"a": "modules: [app, pooler]", "b": "modules: [pooler]", "c": "modules: [mysql]"},
			"a: pooler<c/mysql app<a/pooler; b: pooler<c/mysql; c: mysql",
		},
		"the order holds by way of another node": {
			"", map[string]string{"a": "modules: [front, base]", "b": "modules: [middle]"}, "a: base front<b/middle; b: middle<a/base",
		},
	} {
		if fleet, err := place(t, c.rest, c.nodes); describe(fleet) != c.want || err != nil {
			t.Errorf("%s:\n got %s\nwant %s\n%v", name, describe(fleet), c.want, err)
		}
	}
}

func TestWhatCannotBeWiredIsNamedWithTheWayOut(t *testing.T) {
	for want, nodes := range map[string]map[string]string{
		"node a: app requires database, which no module on any node provides, and no repository has a module of that name; add mysql or pooler or postgres to a node": {"a": "modules: [app]"},
		"node a: app asks for database, which b/postgres and c/mysql all provide; choose with providers: {database: b/postgres}": {
			"a": "modules: [app]", "b": "modules: [postgres]", "c": "modules: [mysql]",
		},
		"postgres asks for metrics, which b/metrics and b/prometheus all provide": {"a": "modules: [postgres]", "b": "modules: [metrics, prometheus]"},
		`there is no node "bb"; did you mean "bbb"?`:                              {"a": "modules: [app], providers: {database: bb}", "bbb": "modules: [mysql]"},
		"node b has no module base that provides database; it is provided by b/mysql": {
			"a": "modules: [app], providers: {database: b/base}", "b": "modules: [base, mysql]",
		},
		"no module on node a asks for database":                                                     {"a": "modules: [base], providers: {database: a}"},
		"node a: mysql conflicts with database, which postgres provides":                            {"a": "modules: [postgres, mysql]"},
		"node b: mysql conflicts with database, which postgres provides":                            {"b": "modules: [mysql, postgres]"},
		"loner conflicts with base (web requires cache, which depends on base); put them on differ": {"a": "modules: [loner, web]"},
		"cycle: a/hen -> a/egg -> a/hen":                                                            {"a": "modules: [hen]"},
		"cycle: a/hen -> b/egg -> a/hen":                                                            {"a": "modules: [hen]", "b": "modules: [egg]"},
	} {
		if _, err := place(t, "", nodes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v, want %s", nodes, err, want)
		}
	}
}

func TestProvidersComeInEarlierWaves(t *testing.T) {
	for want, nodes := range map[string]map[string]string{
		"a/front 2, b/middle 1, c/base 0, d/mysql 0, d/app 0": {"a": "modules: [front]", "b": "modules: [middle]", "c": "modules: [base]", "d": "modules: [mysql, app]"},
		// Each node waits for the other, so the providers go ahead of their turn.
		"a/base 0, a/app 1, b/mysql 0, b/middle 1": {"a": "modules: [app, base]", "b": "modules: [middle, mysql]"},
		// A consumer needs its own overlay, and the hub's.
		"a/net 1, a/app 1, b/mysql 0, c/net 0": {"a": "modules: [app, net]", "b": "modules: [mysql]", "c": "modules: [net], hub: true"},
	} {
		fleet, err := place(t, "", nodes)
		var waves []string
		for _, node := range slices.Sorted(maps.Keys(fleet.Nodes)) {
			for _, placed := range fleet.Nodes[node] {
				waves = append(waves, fmt.Sprint(placed, " ", placed.Wave))
			}
		}
		if got := strings.Join(waves, ", "); got != want || err != nil {
			t.Errorf("got %s, want %s: %v", got, want, err)
		}
	}
}

func TestABindingStaysUntilTheUserMovesIt(t *testing.T) {
	bound := func(module, provision spec.Name, provider spec.Instance, implied bool) state.State {
		return state.State{Nodes: map[spec.Name]state.Node{"a": {Bindings: []state.Binding{{Module: module, Provision: provision, Provider: provider, Implied: implied}}}}}
	}
	toB := bound("app", "database", spec.Instance{Node: "b", Module: "postgres"}, false)
	for _, c := range []struct {
		earlier    state.State
		a, b, want string
	}{
		{toB, "modules: [app, mysql]", "modules: [postgres]", "a: app<b/postgres mysql; b: postgres"},
		{toB, "modules: [app], providers: {database: b}", "modules: [postgres, pooler]", "a: app<b/postgres; b: postgres pooler<b/postgres"},
		{toB, "modules: [app, mysql], providers: {database: a}", "modules: [postgres]", "a: mysql app<a/mysql; b: postgres"},
		{toB, "modules: [app], providers: {database: b/mysql}", "modules: [mysql]", "a: app<b/mysql; b: mysql"},
		// What was installed for it holds its data, so it stays too.
		{bound("web", "cache", spec.Instance{Node: "a", Module: "cache"}, true), "modules: [web]", "modules: [cache]", "a: base cache web<a/cache; b: base cache"},
	} {
		if fleet, err := placeAfter(t, c.earlier, "", map[string]string{"a": c.a, "b": c.b}); describe(fleet) != c.want || err != nil || len(fleet.Switches) > 0 {
			t.Errorf("got %s, want %s: %v", describe(fleet), c.want, err)
		}
	}
}
