package render

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// providing is a fleet with a provider of route on the node a.
type providing struct {
	// provider is its folder, and nodes are the keys of the nodes b, c and so on.
	provider fs.FS
	nodes    []string
	// routes has what each consumer's module contributes.
	routes  map[spec.Name]string
	earlier state.State
}

var catalogueProxy = os.DirFS("../../../catalogue/proxy")

// render returns the node a, with all the warnings and the faults.
func (p providing) render() (rendered Rendered, warnings, problems string) {
	var faults yamldoc.Faults
	nodes := on(slices.Concat([]string{"modules: [proxy]"}, p.nodes)...)
	in := Inputs{Project: spec.ParseProject("project", []byte("{outfit: 1, name: p, "+nodes+"}"), &faults), Modules: map[spec.Name]Module{}, State: p.earlier}
	manifests := map[spec.Name]*spec.Module{"proxy": spec.ParseModule("proxy", imagetest.Must(fs.ReadFile(p.provider, "module.yaml")), &faults)}
	for name, route := range p.routes {
		manifests[name] = spec.ParseModule(string(name), fmt.Appendf(nil, "name: %s\nversion: 1.0.0\nrequires: [route]\nsettings: {x: ''}\n"+
			"own_secrets: {given: {supplied: true}, minted: {shared: true}, own: {}}\ncontributes: {route: {%s}}", name, route), &faults)
	}
	for name, manifest := range manifests {
		in.Modules[name] = Module{Module: manifest, Read: func(name string) ([]byte, error) { return fs.ReadFile(p.provider, name) }}
	}
	in.Placement = wiring.Place(in.Project, manifests, p.earlier, &faults)
	f, all := renderAll(in, &faults)
	if err := faults.Err(); err != nil {
		problems = err.Error()
	}
	return all["a"], strings.Join(slices.Concat(f.Warnings, all["a"].Warnings), "\n"), problems
}

func oneRoute(provider fs.FS, route string) providing {
	return providing{provider: provider, nodes: []string{"modules: [m]"}, routes: map[spec.Name]string{"m": route}}
}

// moduleWith returns the folder of a provider with these keys, and the one file t.
func moduleWith(keys, t string) fstest.MapFS {
	manifest := "{name: proxy, version: 1.0.0, provides: [route], " + strings.ReplaceAll(keys, "\t", " ") + "}"
	return fstest.MapFS{"module.yaml": {Data: []byte(manifest)}, "t": {Data: []byte(t)}}
}

func contentOf(rendered Rendered, id string) string {
	for _, r := range rendered.Resources {
		if file, isFile := r.Body.(*resource.File); isFile && r.ID == id {
			return file.Content
		}
	}
	return ""
}

// isOnly reports whether got is one line that has want in it, or whether both are empty.
func isOnly(got, want string) bool {
	return (got == "") == (want == "") && strings.Contains(got, want) && !strings.Contains(got, "\n")
}

const plainRoute = "host: x.example.com, port: 80"

func TestContributedValuesAreHeldAgainstWhatTheProviderAccepts(t *testing.T) {
	for route, want := range map[string]string{
		plainRoute: "",
		plainRoute + ", path: '', redirect_from: [], basic_auth: {}, strip_path: null, x-note: a": "",
		plainRoute + ", basic_auht: admin":                                                  `m:6:54: proxy accepts no key "basic_auht" for route; did you mean "basic_auth"?`,
		plainRoute + ", weight: 1":                                                          "expected one of: basic_auth, host, path, port, redirect_from, strip_path",
		plainRoute + ", basic_auth: admin":                                                  `m:6:66: m's basic_auth for route: expected {user: NAME, password: "${secret:NAME}"}, found a single value`,
		plainRoute + ", basic_auth: ":                                                       `"basic_auth" has no value`,
		plainRoute + ", basic_auth: {user: a}":                                              `m must contribute "basic_auth.password" to route`,
		plainRoute + ", basic_auth: {user: a, password: ''}":                                `m must contribute "basic_auth.password" to route`,
		plainRoute + ", basic_auth: {user: a, password: hunter2}":                           "expected ${secret:NAME} alone",
		plainRoute + ", basic_auth: {user: a, password: '${secret:given}hunter2'}":          "expected ${secret:NAME} alone",
		plainRoute + ", basic_auth: {user: a, password: '${secret:own}'}":                   "the secret own differs from node to node",
		plainRoute + ", basic_auth: {user: a, password: '${secret:gven}'}":                  `did you mean "given"`,
		plainRoute + ", basic_auth: {user: a, password: '${secret:given}', realm: x}":       `no key "basic_auth.realm"`,
		plainRoute + ", basic_auth: {user: '${secret:given}', password: '${secret:given}'}": "this key takes no secret",
		plainRoute + ", basic_auth: {user: import, password: '${secret:given}'}":            "Caddy reserves the word import",
		plainRoute + ", basic_auth: [&a {user: a, password: '${secret:given}'}, *a]":        "the user a is repeated",
		plainRoute + ", strip_path: maybe":                                                  `expected true or false, found "maybe"`,
		plainRoute + ", path: api":                                                          "expected a path such as /api/v1",
		plainRoute + ", path: /a/../b":                                                      "expected a path such as /api/v1",
		plainRoute + ", path: [/a]":                                                         "found a list",
		plainRoute + ", redirect_from: x.example.com":                                       "x.example.com has two uses",
		"port: 80":                        `m:6:22: m must contribute "host" to route, since proxy requires it`,
		"host: [], port: 80":              `m must contribute "host"`,
		"host: [x, ''], port: 80":         `expected a host's name in lower case, found ""`,
		"host: x, port: 65536":            `expected a port's number, found "65536"`,
		"host: '${setting:no}', port: 80": `has no setting "no"`,
	} {
		_, _, got := oneRoute(catalogueProxy, route).render()
		if !isOnly(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", route, got, want)
		}
	}
}

func TestNoContributedValueCanChangeTheCaddyfile(t *testing.T) {
	for _, form := range []string{
		`port: 80, host: "a%sb"`,
		`host: a, port: "8%s0"`,
		plainRoute + `, path: "/a%sb"`,
		plainRoute + `, redirect_from: "a%sb"`,
		plainRoute + `, basic_auth: {user: "a%sb", password: "${secret:given}"}`,
	} {
		if _, _, problems := oneRoute(catalogueProxy, fmt.Sprintf(form, "")).render(); problems != "" {
			t.Errorf("%s: %s", form, problems)
		}
		for _, special := range []string{"{", "}", `\n`, `\r`, `\t`, " ", `\"`, "'", "`", `\\`, "#", "*", "?", "%", ",", ":", "<<", "$", "{env.A}", "{$A}", `\u00a0`} {
			route := fmt.Sprintf(form, special)
			if _, _, problems := oneRoute(catalogueProxy, route).render(); !strings.Contains(problems, "for route: expected") {
				t.Errorf("%s: got %q", route, problems)
			}
		}
	}
}

func TestAProviderGetsEachValueInItsKeysType(t *testing.T) {
	provider := moduleWith(`accepts: {route: {a: {list: true}, n: {type: number}, b: {type: boolean}, s: {type: secret}, t: , none: }},
		receives_secrets: {route: /secrets}, `+asTemplate, "{{range .given.route}}{{json .values}}{{end}}")
	rendered, _, problems := oneRoute(provider, "a: 1, n: '-2', b: yes, s: '${secret:minted}', t: true, none: ''").render()
	if got := contentOf(rendered, "proxy.t"); got != `{"a":["1"],"b":true,"n":-2,"s":"m.minted.secret","t":"true"}` || problems != "" {
		t.Errorf("got %s, with %q", got, problems)
	}
	want := state.Secret{Kind: state.FleetWide, Instance: spec.Instance{Node: "a", Module: "m"}, Name: "minted", Escrow: true}
	if !slices.Equal(rendered.Secrets, []state.Secret{want}) {
		t.Errorf("the provider's node wants %+v", rendered.Secrets)
	}
}

func TestFaultsInWhatAProviderAccepts(t *testing.T) {
	for keys, want := range map[string]string{
		"accepts: {rout: {}}":                                    `accepts names "rout", which the module doesn't provide; did you mean "route"?`,
		"accepts: {route: {a: {pattern: 'a)|(b'}}}":              "is not a regular expression",
		"accepts: {route: {a: {type: port, pattern: a}}}":        "only a text takes a pattern",
		"accepts: {route: {a: {type: text, keys: {}}}}":          "takes no type",
		"accepts: {route: {a: {keys: {b: {type: secret}}}}}":     "route accepts a secret, so it needs a folder under receives_secrets",
		"accepts: {route: {a: }}, receives_secrets: {route: /s}": "which accepts no key of the type secret",
		"accepts: {proxy: {a: }}":                                `proxy accepts no key "a" for route; it accepts none`,
		"accepts: {route: {a: {pattern: '[0-9]'}}}":              `expected a text that matches [0-9], found "11"`,
	} {
		if _, _, got := oneRoute(moduleWith(keys, ""), "a: 11").render(); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestAProviderWithNoAcceptsIgnoresNoKeyInSilence(t *testing.T) {
	const (
		receives = "receives: {route: /r}, "
		byName   = `{{range .given.route}}{{.values.host}}:{{index .values "port"}}{{end}}`
	)
	for name, c := range map[string]struct{ keys, template, route, warning, fault string }{
		"all are read":           {receives + asTemplate, byName, plainRoute + ", path: ''", "", ""},
		"one isn't":              {receives + asTemplate, byName, plainRoute + ", path: /a", `m:6:54: proxy 1.0.0 never reads the key "path" of route`, ""},
		"it can read none":       {"install: []", "", "host: x", `never reads the key "host"`, ""},
		"a login":                {receives + asTemplate, byName, plainRoute + ", basic_auth: admin", "", "so the page is served with no login"},
		"a login that it reads":  {asTemplate, byName + "{{range .given.route}}{{.values.basic_auth}}{{end}}", plainRoute + ", basic_auth: admin", "", ""},
		"a secret":               {receives + "install: []", "", "a: {b: '${secret:given}'}", "", "m contributes a secret to route, and proxy accepts none"},
		"a program may read any": {receives + "install: []", "", plainRoute + ", path: /a", "", ""},
		"a program's login":      {receives + "install: []", "", plainRoute + ", basic_auth: admin", "may be served with no login", ""},
		"a login is passed on":   {asTemplate, "{{json .given.route}}", plainRoute + ", basic_auth: admin", "may be served with no login", ""},
		"a template reads any":   {asTemplate, "{{range .given.route}}{{range $k, $v := .values}}{{$k}}{{end}}{{end}}", plainRoute, "", ""},
		"it passes all on":       {asTemplate, "{{json .given.route}}", plainRoute, "", ""},
	} {
		_, warnings, problems := oneRoute(moduleWith(c.keys, c.template), c.route).render()
		if !isOnly(warnings, c.warning) || !isOnly(problems, c.fault) {
			t.Errorf("%s: got the warnings %q, and the faults %q", name, warnings, problems)
		}
	}
}
