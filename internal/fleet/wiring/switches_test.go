package wiring

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

// lettered names nodes a, b and so on. One with no keys isn't in the project.
func lettered(keys string) map[string]string {
	nodes := map[string]string{}
	for i, own := range strings.Split(keys, ";") {
		if strings.TrimSpace(own) != "" {
			nodes[string(rune('a'+i))] = "modules: " + own
		}
	}
	return nodes
}

// applied returns the state once a fleet has been applied. Only a database has a credential.
func applied(f Fleet) state.State {
	s := state.State{}.Clone()
	for node, modules := range f.Nodes {
		for _, placed := range modules {
			for _, b := range placed.Bindings {
				bound := state.Binding{Module: placed.Module, Provision: b.Provision, Provider: b.Provider, Implied: b.Implied, Login: placed.Use.Login}
				if bound.Login == "" {
					bound.Login = spec.Login(fmt.Sprint(node, "_", placed.Module))
				}
				if b.Provision == "database" {
					bound.Credential = "sealed"
				}
				s.Edit(node, func(n *state.Node) { n.Bindings = append(n.Bindings, bound) })
			}
		}
	}
	return s
}

func change(t *testing.T, rest, before, after string) Fleet {
	t.Helper()
	first, err := place(t, rest, lettered(before))
	if err != nil {
		t.Fatal(err)
	}
	second, err := placeAfter(t, applied(first), rest, lettered(after))
	if err != nil {
		t.Fatal(err)
	}
	return second
}

func TestAConsumerChangesProviderOnlyWhenProvidersSaysSo(t *testing.T) {
	const (
		toB     = "[app], providers: {database: b}"
		record  = "records: {cloud: {provides: database}}"
		gone    = "has had database from b/postgres, which is no longer in the project"
		renamed = "[{name: pg, module: postgres}]"
	)
	for name, c := range map[string]struct{ rest, before, after, want string }{
		"its provider is deleted":                        {"", toB + "; [postgres]; [mysql]", "[app]; []; [mysql]", gone + ", and c/mysql may not have its data; put b/postgres back"},
		"with its node":                                  {"", "[app]; [postgres]", "[app, mysql]", gone},
		"and the project names just the node":            {"", toB + "; [postgres]", toB + "; [mysql]", "write providers: {database: b/mysql}"},
		"and a record is left":                           {record, toB + "; [postgres]", "[app]; []", "write providers: {database: cloud}"},
		"and the module of that name would do":           {"", "[web]; [cache]", "[web]; []", "write providers: {cache: a/cache}"},
		"and the requirement is optional":                {"", "[postgres]; [prometheus]", "[postgres]; [metrics]", "has had metrics from b/prometheus"},
		"its provider moves":                             {"", "[app]; [postgres]", "[app]; []; [postgres]", gone},
		"its provider is renamed":                        {"", "[app]; [postgres]", "[app]; " + renamed, "give pg renamed_from: postgres"},
		"its provider stops providing":                   {"", "[app]; [postgres]", "[app]; [{name: postgres, module: base}, mysql]", "which no longer provides it"},
		"both move":                                      {"", "[app, postgres]", "; [app, postgres]", "node b: app has had database from a/postgres"},
		"it moves from one provider's node to another's": {"", "[app, postgres]; [mysql]", "[postgres]; [app, mysql]", "write providers: {database: a/postgres}, or to use b/mysql"},
		"a copy is added beside another provider":        {"", "[app]; [postgres]", "[app]; [postgres]; [app, mysql]", "node c: app is a copy of a/app, which gets database from b/postgres"},
	} {
		if found := change(t, c.rest, c.before, c.after).Switches; len(found) != 1 || !strings.Contains(found[0].Message, c.want) {
			t.Errorf("%s: got %+v, want %s", name, found, c.want)
		}
	}
	for name, c := range map[string]struct{ rest, before, after, want string }{
		"a nearer provider is added":          {"", "[app]; [postgres]", "[app, mysql]; [postgres]", "app<b/postgres"},
		"it moves to another provider's node": {"", toB + "; [postgres]; [mysql]", "; [postgres]; [app, mysql]", "c: app<b/postgres"},
		"it moves where several could answer": {"", toB + "; [postgres]; [mysql]", "[]; [postgres]; [mysql]; [app]", "d: app<b/postgres"},
		"the project names the new node":      {"", "[app]; [postgres]", "[app], providers: {database: c}; []; [postgres]", "app<c/postgres"},
		"the project names what is installed": {"", "[web]; [cache]", "[web], providers: {cache: a/cache}; []", "web<a/cache"},
		"what was installed for it moves too": {"", "[web]", "; [web]", "web<b/cache"},
		"every node has the provider":         {"every_node: [cache]", "[web]; []", "[]; [web]", "web<b/cache"},
		"a copy has the same provider":        {"", "[app]; [postgres]", "[app]; [postgres]; [app]", "c: app<b/postgres"},
		"each copy has its own":               {"", "[app, postgres]", "[app, postgres]; [app, postgres]", "app<b/postgres"},
		"an optional provider goes":           {"", "[postgres]; [prometheus]", "[postgres]; []", "a: postgres"},
	} {
		if fleet := change(t, c.rest, c.before, c.after); len(fleet.Switches) > 0 || !strings.Contains(describe(fleet), c.want) {
			t.Errorf("%s: got %s, want %s: %+v", name, describe(fleet), c.want, fleet.Switches)
		}
	}
}

func TestAConsumerKeepsItsLoginUntilItStatesAnother(t *testing.T) {
	const stated = "[{name: app, login: x}]"
	for name, c := range map[string]struct{ before, after, want string }{
		"it moves":                  {"[postgres]; [app]", "[postgres]; ; [app]", "b_app []"},
		"one of two copies moves":   {"[postgres, app]; [app]", "[postgres, app]; []; [app]", "b_app []"},
		"its login line is deleted": {"[postgres]; ; " + stated, "[postgres]; ; [app]", "x []"},
		"it states another":         {"[postgres]; [app]", "[postgres]; ; " + stated, " []"},
		"it is a further copy":      {"[postgres]; [app]", "[postgres]; [app]; [app]", " []"},
		"it stops sharing":          {"[postgres]; " + stated + ";" + stated, "[postgres]; " + stated + "; [app]", " []"},
		"two leave and one comes":   {"[postgres, app]; [app]", "[postgres]; []; [app]", " [a_app b_app]"},
		"one leaves and two come":   {"[postgres]; [app]", "[postgres, app]; []; [app]", " [b_app]"},
	} {
		consumer := change(t, "", c.before, c.after).Nodes["c"][0]
		if got := fmt.Sprint(consumer.KeptLogin, " ", consumer.Doubt.Logins); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARequirementThatLosesItsAnswerNamesTheFormerProvider(t *testing.T) {
	first, err := place(t, "", lettered("[app]; [postgres]"))
	if err != nil {
		t.Fatal(err)
	}
	for _, after := range []string{"[app]; []", "[app], providers: {database: b}; []", "[app]; []; [mysql]; [mysql]"} {
		_, err := placeAfter(t, applied(first), "", lettered(after))
		if !strings.Contains(fmt.Sprint(err), "app has had database from b/postgres") {
			t.Errorf("%s: got %v", after, err)
		}
	}
}
