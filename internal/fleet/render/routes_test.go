package render

import (
	"encoding/json"
	"io/fs"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// listingProxy is the catalogue's, with a line for each route or redirect in place of its Caddyfile.
func listingProxy() fs.FS {
	const listing = `{{range $site := sites "route"}}{{with .RedirectTo}}{{$site.Host}} -> {{.}}; {{end}}` +
		`{{range .Routes}}{{$site.Host}}{{.Path}} {{.Upstreams}}{{range .Logins}} {{.User}}:{{.Password}}{{end}}; {{end}}{{end}}`
	manifest := string(imagetest.Must(fs.ReadFile(catalogueProxy, "module.yaml")))
	manifest, _, _ = strings.Cut(manifest, "\ninstall:")
	folder := moduleWith("", listing)
	folder["module.yaml"].Data = []byte(manifest + "\n" + asTemplate)
	return folder
}

// appliedWith returns a state in which a module on the node b was applied with some values, and the proxy's node holds old/given.
func appliedWith(values map[spec.Name]string) state.State {
	var bindings []state.Binding
	for module, route := range values {
		bindings = append(bindings, state.Binding{
			Module: module, Provision: "route", Provider: spec.Instance{Node: "a", Module: "proxy"}, Values: json.RawMessage(route),
		})
	}
	return state.State{
		Nodes: map[spec.Name]state.Node{
			"a": {Copies: map[string]state.Copy{"old/given": {Of: "1", Sealed: "sealed"}}},
			"b": {Bindings: bindings},
		},
		Shared: map[string]state.Shared{"old/given": {ID: "1", Supplied: true}},
	}
}

func TestRoutesAreMergedIntoSites(t *testing.T) {
	const (
		x         = "host: x, port: 1"
		login     = ", basic_auth: {user: u, password: '${secret:given}'}"
		wasPlain  = `{"host": "x", "port": 2}`
		wasLocked = `{"host": ["x"], "port": 2, "basic_auth": [{"user": "u", "password": "old.given.secret"}]}`
	)
	type routes = map[spec.Name]string
	both := []string{"modules: [m, n]"}
	copies := []string{"modules: [m]", "modules: [m]"}
	one := copies[:1]
	differing := func(value string) []string {
		return []string{"modules: [m]", "modules: [m], settings: {m: {x: " + value + "}}"}
	}
	for name, c := range map[string]struct {
		nodes                []string
		routes, earlier      routes
		want, warning, fault string
	}{
		"hosts and a redirect": {nodes: one, routes: routes{"m": "host: [y, x, y], port: 1, redirect_from: w"}, want: "w -> y; x [b.internal:1]; y [b.internal:1]; "},
		"the longest path first": {
			nodes: both, routes: routes{"m": x + ", path: /", "n": "host: x, port: 2, path: /api/"}, want: "x/api [b.internal:2]; x [b.internal:1]; ",
		},
		"copies":                         {nodes: copies, routes: routes{"m": x + login}, want: "x [b.internal:1 c.internal:1] u:m.given.secret; "},
		"one redirect for two":           {nodes: both, routes: routes{"m": x + ", redirect_from: w", "n": x + ", path: /n, redirect_from: w"}, want: "w -> x; x/n [b.internal:1]; x [b.internal:1]; "},
		"two modules":                    {nodes: both, routes: routes{"m": x, "n": "host: [y, x], port: 2, path: /"}, fault: "n:6:33: b/m and b/n both claim x, and are no copies"},
		"paths that only differ in case": {nodes: both, routes: routes{"m": x + ", path: /a", "n": x + ", path: /A/"}, fault: "both claim x/a"},
		"two targets":                    {nodes: both, routes: routes{"m": x + ", redirect_from: w", "n": "host: y, port: 1, redirect_from: w"}, fault: "w has two uses: b/n redirects it to y, and b/m redirects it to x"},
		"a copy with a login": {
			nodes: differing("{user: u, password: '${secret:given}'}"), routes: routes{"m": x + ", basic_auth: '${setting:x}'"}, fault: "b/m and c/m share x, so they must have the same basic_auth",
		},
		"copies with two secrets": {nodes: []string{"modules: [m, {name: n, module: m}]"}, routes: routes{"m": x + login}, fault: "the same basic_auth"},
		"a copy that strips":      {nodes: differing("true"), routes: routes{"m": x + ", path: /a, strip_path: '${setting:x}'"}, fault: "the same strip_path"},
		"two modules that already run so": {
			nodes: both, routes: routes{"m": x, "n": "host: x, port: 2"}, earlier: routes{"m": wasPlain, "n": wasPlain},
			want: "x [b.internal:1 b.internal:2]; ", warning: "both claim x",
		},
		"a newcomer to one that runs": {nodes: both, routes: routes{"m": x, "n": x}, earlier: routes{"m": wasPlain}, fault: "both claim x"},

		"one leaves as another comes": {nodes: one, routes: routes{"m": x}, earlier: routes{"old": wasPlain}, want: "x [b.internal:1 b.internal:2]; "},
		"one leaves with its login": {
			nodes: one, routes: routes{"m": "host: y, port: 1"}, earlier: routes{"old": wasLocked}, want: "x [b.internal:2] u:old.given.secret; y [b.internal:1]; ",
		},
		"one with a login leaves an open route": {nodes: one, routes: routes{"m": x}, earlier: routes{"old": wasLocked}, want: "x [b.internal:1]; "},
		"one leaves its port to one with a login": {
			nodes: one, routes: routes{"m": "host: y, port: 2" + login}, earlier: routes{"old": wasPlain}, want: "y [b.internal:2] u:m.given.secret; ",
		},
		"one leaves whose secret has gone": {
			nodes: one, routes: routes{"m": "host: y, port: 1"}, earlier: routes{"old": strings.ReplaceAll(wasLocked, "given", "gone")},
			want: "y [b.internal:1]; ", warning: "node a drops b/old before that has stopped",
		},
		"one leaves with a value that is refused now": {
			nodes: one, routes: routes{"m": "host: y, port: 1"}, earlier: routes{"old": `{"host": "x", "port": 2, "path": "/ {"}`},
			want: "y [b.internal:1]; ", warning: "node a drops b/old before that has stopped",
		},
	} {
		rendered, warnings, problems := providing{listingProxy(), c.nodes, c.routes, appliedWith(c.earlier)}.render()
		got := contentOf(rendered, "proxy.t")
		if c.fault == "" && got != c.want || !isOnly(warnings, c.warning) || !isOnly(problems, c.fault) {
			t.Errorf("%s: got %q, the warnings %q, and the faults %q", name, got, warnings, problems)
		}
	}
}
