package render

import (
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/state"
)

func TestCopiesThatShareARouteMustShareTheirData(t *testing.T) {
	const (
		records = "records: {lb: {provides: route}, in: {provides: ingress}}, "
		byHost  = "route: {host: x.example.com, port: 1}"
		shared  = "{name: m, login: x}"
		split   = "b/m and c/m share the route x.example.com, but not their database (b_m at a/pg and c_m at a/pg)"
	)
	apart := []string{"modules: [pg]", "modules: [m]", "modules: [m]"}
	for name, c := range map[string]struct {
		nodes             []string
		contributes, want string
	}{
		"one host":              {apart, byHost, split + ", so its answers would depend on the copy; give each the same login, as in {name: m, login: b_m}"},
		"another proxy's words": {apart, "ingress: {host: X.example.com, weight: '${node:name}'}", split},
		"another route's words": {apart, "route: {domain: x.example.com, port: '${node:name}'}", split},
		"one of several hosts":  {apart, "route: {host: ['${node:name}.example.com', x.example.com], path: /}", split},
		"two on one node":       {[]string{"modules: [pg, m, {name: n, module: m}]"}, byHost, "as in {name: n, module: m, login: a_m}"},
		"two stated logins":     {[]string{"modules: [pg, " + shared + "]", "modules: [{name: m, login: y}]"}, byHost, "login: x}"},
		"a database on each node": {
			[]string{"modules: [pg, " + shared + "]", "modules: [pg, " + shared + "]"}, byHost, "give each the same providers: {database: a/pg} and the same login",
		},

		"one login":       {[]string{"modules: [pg]", "modules: [" + shared + "]", "modules: [" + shared + "]"}, byHost, ""},
		"two hosts":       {apart, "route: {host: '${node:name}.example.com', port: 1}", ""},
		"two paths":       {apart, "route: {host: x.example.com, prefix: '/${node:name}'}", ""},
		"only a port":     {apart, "route: {port: 1}, ingress: {port: 1}", ""},
		"its own address": {[]string{"modules: [pg, m, {name: n, module: m}]"}, "ingress: {host: '${node:address}'}", ""},
		"a grant's host":  {apart, "database: {host: '%'}", ""},
		"providers that are named": {
			[]string{"modules: [pg, " + shared + "], providers: {database: a}", "modules: [pg, " + shared + "], providers: {database: b}"}, byHost, "",
		},
	} {
		var faults yamldoc.Faults
		module := "requires: [database, route, ingress], contributes: {" + c.contributes + "}"
		New(fleetOf(records+on(append([]string{}, c.nodes...)...), module, "", state.State{}, &faults), &faults)
		err := faults.Err()
		if (err != nil) != (c.want != "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n")) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
