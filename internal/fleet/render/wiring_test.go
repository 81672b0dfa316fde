package render

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var stock = map[spec.Name]string{
	"overlay":  "computed: overlay, settings: {network: 10.213.0.0/16, mtu: 1420}",
	"firewall": "filtering: {into: /rules}",
	"pg": `provides: [database], listens: [{port: 5432, from: consumers}], serves: {database: {by: "${node:name}"}}, login_limit: 12,
		grants: {database: "/${module:name}/grants"}, receives: {database: "/${module:name}/given"}, own_secrets: {admin: "/${module:name}/admin"},
		install: [{id: db, type: container, image: i, ports: ["5432"]}]`,
	"app": `requires: [database], listens: [{port: 5432, from: providers}, {port: 53, protocol: udp}], binds: {database: "/${module:name}/db"},
		secrets: {database: "/${module:name}/secret"}, settings: {n: 1}, contributes: {database: {n: "${setting:n}", port: "${port:5432}"}},
		certificate: {into: "/${module:name}/crt", key: "/${module:name}/key"},
		install: [{id: c, type: container, image: i, ports: ["5432", "53/udp"], env: {A: "${secret:database}"}},
		          {id: t, type: file, path: "/${module:name}/t", source: t, template: go}]`,
	"web": "listens: [{port: 80, from: anywhere}]",
}

// fleetOf reads a project's keys, with the stock modules and one more named m. t is each module's one file.
func fleetOf(keys, m, t string, earlier state.State, faults *yamldoc.Faults) Inputs {
	in := Inputs{Project: spec.ParseProject("project", []byte("{outfit: 1, name: p, "+keys+"}"), faults), Modules: map[spec.Name]Module{}, State: earlier, Facts: map[spec.Name]Facts{}}
	manifests, texts := map[spec.Name]*spec.Module{}, maps.Clone(stock)
	texts["m"] = m
	for name, text := range texts {
		manifests[name] = spec.ParseModule(string(name), fmt.Appendf(nil, "{name: %s, version: 1.0.0, images: {i: x}, %s}", name, strings.ReplaceAll(text, "\t", " ")), faults)
		in.Modules[name] = Module{Module: manifests[name], Read: func(name string) ([]byte, error) {
			if name != "t" {
				return nil, fs.ErrNotExist
			}
			return []byte(t), nil
		}}
	}
	for name, node := range in.Project.Nodes {
		in.Facts[name] = Facts{Location: state.Location{Host: string(node.Address), Address: resource.ParseIP(string(node.Address))}}
	}
	in.Placement = wiring.Place(in.Project, manifests, earlier, faults)
	return in
}

func renderAll(in Inputs, faults *yamldoc.Faults) (*Fleet, map[spec.Name]Rendered) {
	f, rendered := New(in, faults), map[spec.Name]Rendered{}
	for name := range in.Project.Nodes {
		rendered[name] = f.Node(name, faults)
	}
	return f, rendered
}

// on returns the key `nodes`, from each node's keys. They are named a, b and so on.
func on(nodes ...string) string {
	for i, keys := range nodes {
		if !strings.Contains(keys, "address:") {
			keys += fmt.Sprintf(", address: 10.0.0.%d", i+1)
		}
		nodes[i] = fmt.Sprintf("%c: {ssh: %[1]c, %s}", 'a'+i, keys)
	}
	return "nodes: {" + strings.Join(nodes, ", ") + "}"
}

type wiringCase struct{ project, module, template, want string }

var (
	alone      = on("modules: [m]")
	consuming  = on("modules: [m]", "modules: [pg]")
	asTemplate = "install: [{id: t, type: file, path: /t, source: t, template: go}]"
)

// container is a module's install list of one container, with further keys.
func container(keys string) string {
	return "install: [{id: c, type: container, image: i, " + keys + "}]"
}

var unwirable = []wiringCase{
	{on("modules: [pg, {name: a-long-name, module: app}]"), "", "", "node a: a-long-name's login for database, a_a_long_name, has 13 characters, and a/pg takes 12; give the module a shorter slug"},
	{on("modules: [pg, app, m]"), "requires: [database], slug: app", "", "node a: m's login for database, a_app, is that of a/app too; give the module another slug"},
	{on("modules: [pg, app]", "modules: [{name: app, login: a_app}]"), "", "", "node b: app's login for database, a_app, is that of a/app too"},
	{on(`modules: [{name: app, login: "x'"}, pg]`), "", "", "the login"},
	{on("modules: [{name: web, providers: {database: a}}]"), "", "", "web doesn't ask for database"},
	{on("modules: [{name: web, module: pg}, m]"), "dependencies: {web: '*'}", "", "web is the name of an instance of pg, and of one of web"},
	{on("modules: [{name: outfit, module: web}]"), "", "", "taken by Outfit's own resources"},
	{consuming, "requires: [pg], secrets: {pg: /s}", "", "node a: m wants a credential for pg, and b/pg grants none for it; it grants database, so require that"},
	{consuming, "requires: [database], install: [{id: f, type: file, path: /f, content: '${bound:database:poort}'}]", "", `because b/pg doesn't serve "poort"; did you mean "port"`},
	{on("modules: [m, pg, {name: app, providers: {database: a/pg}}]"), "requires: [app], install: [{id: f, type: file, path: /f, content: '${bound:app:port}'}]", "", "only for a provider with exactly one listen"},
	{alone, "optional: [database], install: [{id: f, type: file, path: /f, content: '${bound:database:at}'}]", "", "nothing answers m's optional database"},
	{alone, "install: [{id: f, type: file, path: /f, content: '${bound:database:at}'}]", "", "asks for no such provision"},
	{alone, "binds: {database: /b}", "", `binds names "database", which is under neither requires nor optional`},
	{alone, "grants: {database: /g}", "", `grants names "database", which the module doesn't provide`},
	{alone, "own_secrets: {s: {}}, install: [{id: r, type: run, command: 'x ${secret:s}'}]", "", "can only be in a file's content or in the value of an env"},
	{alone, "own_secrets: {s: {}}, settings: {s: '${secret:s}'}, install: [{id: r, type: run, command: [x, '${setting:s}']}]", "", "can only be in a file's content"},
	{alone, "own_secrets: {s: {}}, serves: {m: {a: '${secret:s}'}}", "", "can only be in a file's content"},
	{consuming, "requires: [database], contributes: {database: {a: '${secret:database}'}}", "", "m contributes a secret to database, and pg accepts none"},
	{alone, "own_secrets: {s: {}}, install: [{id: r, type: service, name: x, unit: 'Environment=A=${secret:s}'}]", "", "can only be in a file's content"},
	{alone, "own_secrets: {s: {}}, install: [{id: r, type: run, command: x, env: {'${secret:s}': a}}]", "", "can't be in a variable's name"},
	{alone, "own_secrets: {s: {mode: '0644'}}", "", "there is no path"},
	{alone, "own_secrets: {s: {}}, settings: {s: '${secret:s}'}, " + asTemplate, "{{json .settings.s}}", "quotes or changes a setting that holds a secret"},
	{alone, "settings: {s: 1}, " + asTemplate, "\n{{.settings.z}}", `t:2:12: node a: m: at <.settings.z>: map has no entry for key "z"`},
	{alone, asTemplate, "\n\n{{if}}", "t:3:1: missing value for if"},
	{alone, "listens: [{port: 81}], install: [{id: c, type: container, image: i, ports: ['80']}]", "", `m has no port 80 in its listens, which hold 81; add it there, or write "80:80"`},
	{alone, container("update: rolling"), "", `the order of an update is start-first or stop-first, not "rolling"`},
	{alone, container("update: start-first, network: host"), "", "a container with network: host can't start first"},
	{alone, container("update: start-first, ports: ['53/udp']"), "", "can't start first with the UDP port 53/udp"},
	{alone, container("replicas: 0"), "", "replicas is from 1 to 64; to run none"},
	{alone, container("replicas: -1"), "", "expected a whole number"},
	{alone, container("replicas: two"), "", "expected a whole number"},
	{alone, container("replicas: 1000"), "", "replicas is from 1 to 64, on each node, not 1000"},
	{alone, container("replicas: 2, network: host"), "", "replicas with network: host would all need the same ports"},
	{alone, container("replicas: 2, ports: ['53/udp']"), "", "replicas can't share the UDP port 53/udp"},
	{alone, container("replicas: 2, volumes: ['data:/data']"), "", "its 2 replicas would all write to data:/data; add :ro"},
	{alone, container("replicas: 2, update: stop-first, volumes: ['/srv/db:/data']"), "", "would all write to /srv/db:/data"},
	{alone, "listens: [{port: 80}, {port: 80}]", "", "the port 80 is listed twice"},
	{alone, "listens: [{port: '${port:80}'}]", "", "isn't known yet when ports are assigned"},
	{alone, "listens: [{port: 80, from: [10.0.0.1/8]}]", "", "has bits past its mask"},
	{alone, "listens: [{port: 80, from: []}]", "", "the list is empty"},
	{alone, "listens: [{port: 80, from: consumer}]", "", `did you mean "consumers"`},
	{on("modules: [web, m]"), "listens: [{port: 80, from: anywhere}]", "", "node a: web and m both need the port 80, and one that is open to anywhere is never moved"},
	{on("modules: [web, m]"), "install: [{id: c, type: container, image: i, ports: ['80:1']}]", "", "m and web both need the port 80"},
	{on("modules: [web, pg], ports: {pg: {5432: 80}}"), "", "", "web and pg both need the port 80"},
	{on("modules: [web], ports: {web: {81: 80}}"), "", "", "web has no port 81 in its listens, which hold 80"},
	{on("modules: [web], exposure: {pg: {5432: mesh}}"), "", "", "the module pg is not on node a"},
	{on("modules: [m], ports: {m: {80: 81}}"), "listens: [{port: 80}], install: [{id: c, type: container, image: i, ports: ['8080:80']}]", "", "left as written"},
	{alone, "accesses: [/data], install: [{id: d, type: directory, path: /data}]", "", "is an access of m"},
	{alone, "certificate: {key: /k}", "", "needs into"},
	{alone, "computed: overly", "", `unknown generator "overly"; did you mean "overlay"`},
	{on("modules: [app]", "modules: [overlay, pg]"), "", "", "node a: app gets database from b/pg, and only b is on the overlay; add the module overlay to a too"},
	{on("modules: [overlay, app]", "modules: [pg]"), "", "", "only a is on the overlay; add the module overlay to b too"},
	{"every_node: [overlay], " + on("address: 127.0.0.1", "hub: no"), "", "", "its peers on the overlay can't dial 127.0.0.1"},
	{on("modules: [app, pg], allow_unencrypted: [cache]"), "", "", "no module on node a asks for cache"},
	{on("address: 10.0.0.300"), "", "", "is not an IP address or a host's name"},
	{on("modules: [pg, m]"), "listens: [{port: 5432}], install: [{id: s, type: service, name: s}]", "", "neither publishes it nor reads ${port:5432}; have it do that"},
	{alone, "own_secrets: {s: {}}, settings: {s: '${secret:s}'}, " + asTemplate, "{{shell .settings.s}}", "quotes or changes a setting that holds a secret"},
	{alone, asTemplate, `{{index .settings "z"}}`, "prints something that has no value"},
	{on("modules: [overlay], site: x", "modules: [overlay], site: y"), "", "", "the overlay has no hub"},
	{on("modules: [overlay], address: 10.213.0.9"), "", "", "lies in the overlay's network"},
	{on("modules: [overlay]", "modules: [overlay], settings: {overlay: {network: 10.9.0.0/16}}"), "", "", "the overlay has one network"},
	{"settings: {overlay: {network: 10.9.0.0/30}}, every_node: [overlay], " + on("hub: no", "hub: no", "hub: no"), "", "", "has no address left for c"},
	{"records: {a: {provides: x}}, " + alone, "", "", "a node is named a too"},
	{"admins: [AGE-SECRET-KEY-1ABC], " + alone, "", "", "this is a private key"},
}

func TestWhatCannotBeWiredIsOneFault(t *testing.T) {
	for _, c := range unwirable {
		var faults yamldoc.Faults
		renderAll(fleetOf(c.project, c.module, c.template, state.State{}, &faults), &faults)
		if err := faults.Err(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n%s\ngot %v\nwant %s", c.project, c.module, err, c.want)
		}
	}
}

// shown is all that can be seen of a rendering, with JSON's escapes undone.
func shown(f *Fleet, rendered map[spec.Name]Rendered) string {
	text := strings.Join(f.Warnings, "\n")
	for _, node := range slices.Sorted(maps.Keys(rendered)) {
		text += strings.Join(slices.Concat(rendered[node].Warnings, rendered[node].Notes), "\n")
		for _, r := range rendered[node].Resources {
			text += fmt.Sprintf("\n%s: %s", node, imagetest.Must(r.MarshalJSON()))
		}
	}
	return strings.NewReplacer(`\n`, " ", `\t`, "", `\"`, `"`).Replace(text)
}

func TestWhatNodesAreGiven(t *testing.T) {
	const handWritten = "listens: [{port: 80, from: machine}], serves: {m: {port: 80}}, install: [{id: c, type: container, image: i, ports: ['5432:80', '9:9']}]"
	for _, c := range []wiringCase{
		{on("modules: [app]", "modules: [pg]"), "", "{{.bound.database.at}} {{.bound.database.address}} {{.bound.database.serves.by}} {{.bound.database.port}}", `"content":"b.internal 10.0.0.2 b 5432"`},
		{"every_node: [overlay], " + on("modules: [app]", "modules: [pg]"), "", "${bound:database:address}", `"content":"10.213.`},
		{on("modules: [app]", "modules: [pg]", "modules: []"), "", "", "set tcp_5432_v4 { type ipv4_addr flags interval elements = { 10.0.0.1 } }"},
		{on("modules: [app], address: 'fd00::1'", "modules: [pg]"), "", "", "tcp dport 5432 ip6 saddr @tcp_5432_v6 accept"},
		{on("modules: [app]", "modules: [pg], exposure: {pg: {5432: [10.1.0.0/16, 10.0.0.0/8]}}"), "", "", "elements = { 10.0.0.0/8 }"},
		{on("modules: [app]", "modules: [pg], exposure: {pg: {5432: machine}}"), "", "", "the port 5432 of b is open only to machine"},
		{on("modules: [app], exposure: {app: {5432: [10.9.0.0/16]}}", "modules: [pg]"), "", "", "the port 5432 of a is open only to 10.9.0.0/16"},
		{on("modules: [app], address: 'fd00::1'", "modules: [pg]"), "", "", "one node's address is IPv4 and the other's IPv6"},
		{on("modules: [pg], ports: {pg: {5432: 22}}"), "", "", "its SSH port 22 is filtered (pg, from consumers), which may lock you out"},
		{alone, "settings: {r: 0.5}, " + asTemplate, `{{gt .settings.r 0.1}} {{printf "%.2f" .settings.r}}`, `"content":"true 0.50"`},
		{on("modules: [app]", "modules: [pg]"), "", "", "the secret database is in a container's env"},
		{on("modules: [m]", "modules: [pg]"), "requires: [database], slug: s-1", "", `"as": "a_s_1"`},
		{on("modules: [m, pg]"), "listens: [{port: 5432}]", "", `"ports":["2`},
		{on("modules: [pg, m]"), "listens: [{port: 5432}]", "", "neither publishes it nor reads ${port:5432}"},
		// A port that is written by hand is reserved, guarded by its listen, and told to consumers.
		{on("modules: [pg, m]"), handWritten, "", "# m, from machine tcp dport 5432 jump containers tcp dport 5432 drop"},
		{on("modules: [pg, m]"), handWritten, "", "m publishes 9:9 with no entry in its listens, so it is unfiltered"},
		{on("modules: [firewall, m]"), handWritten, "", "so the firewall keeps it closed"},
		// A module with no listens gets the default one for a port that it publishes alone.
		{alone, container("ports: ['8080'], replicas: 2, ready: {http: 'http://127.0.0.1:${port:8080}/up'}"), "", `"ports":["8080:8080"],"replicas":2}`},
		{on("modules: [pg, m]"), container("ports: ['5432'], ready: {tcp: '127.0.0.1:${port:5432}'}"), "", `"ready":{"tcp":"127.0.0.1:2`},
		{alone, container("ports: ['8080']"), "", "# m, from mesh"},
		{alone, container("ports: ['8080']"), "", "m has no listens, so only the project's nodes reach its port 8080"},
		{on("modules: [m], exposure: {m: {8080: machine}}"), container("ports: ['8080']"), "", "# m, from machine"},
		{alone, container("replicas: 1, update: Stop-First"), "", `"update":"stop-first"}`},
		{alone, container("replicas: 3, update: start-first, volumes: ['uploads:/u']"), "", `"update":"start-first","replicas":3}`},
		{alone, container("replicas: 3, volumes: ['/srv/a:/a:ro', '/run/docker.sock:/d.sock']"), "", `"replicas":3}`},
		// The filter comes after the modules that don't need it, one of which may install nftables.
		{on("modules: [m, pg]"), "install: [{id: r, type: run, command: [x]}]", "", "[\"x\"]}\na: {\"id\":\"outfit.filter\""},
		// A consumer's values are data, whatever they look like.
		{on("modules: [app, m]"), "provides: [database], grants: {database: /g}, own_secrets: {s: {}}, " + asTemplate,
			`{{with index .given "database"}}{{(index . 0).as}} {{printf "$%s" "{secret:s}"}}{{end}}`, `"content":"a_app ${secret:s}","mode":"0644"}`},
	} {
		var faults yamldoc.Faults
		if got := shown(renderAll(fleetOf(c.project, c.module, c.template, state.State{}, &faults), &faults)); !strings.Contains(got, c.want) || len(faults) > 0 {
			t.Errorf("%s\n%s\nlacks %s: %v\n%s", c.project, c.module, c.want, faults.Err(), got)
		}
	}
}

func TestAModuleWithAnImpliedListenComesAfterTheOverlay(t *testing.T) {
	var faults yamldoc.Faults
	_, rendered := renderAll(fleetOf(on("modules: [m, overlay]"), container("ports: ['8080']"), "", state.State{}, &faults), &faults)
	resources := rendered["a"].Resources
	if last := resources[len(resources)-1].ID; last != "m.c" || len(faults) > 0 {
		t.Errorf("the last resource is %s: %v", last, faults.Err())
	}
}

func TestAPortThatIsGivenUpStaysAsItWasUntilTheLastWave(t *testing.T) {
	listening := func(listens, ports string) string {
		return fmt.Sprintf("listens: [%s], install: [{id: c, type: container, image: i, ports: [%s]}]", listens, ports)
	}
	for _, c := range []struct{ modules, before, after, meanwhile, lacks string }{
		{"m", listening("{port: 81, from: machine}", "'81'"), listening("", ""), "tcp dport 81 drop", ""},
		{"m", listening("{port: 81, from: machine}", "'81', '82:81'"), listening("{port: 81, from: machine}", "'81'"), "tcp dport 82 drop", ""},
		{"firewall, m", listening("{port: 81, from: anywhere}", ""), listening("", ""), "tcp dport 81 accept", ""},
		{"firewall, m", listening("{port: 22, from: anywhere}", ""), listening("", ""), "until it has given that up", "dport 22 drop"},
		// web takes the port, and must not open it while m still listens there.
		{"m, web", listening("{port: 80, from: machine}", "'80'"), listening("{port: 80, from: machine}", "'80'"), "tcp dport 80 drop", "tcp dport 80 accept"},
	} {
		var faults yamldoc.Faults
		project := on("modules: [" + c.modules + "]")
		first := New(fleetOf(strings.Replace(project, ", web", "", 1), c.before, "", state.State{}, &faults), &faults)
		second, rendered := renderAll(fleetOf(project, c.after, "", recorded(first), &faults), &faults)
		if got := shown(second, rendered); !strings.Contains(got, c.meanwhile) || c.lacks != "" && strings.Contains(got, c.lacks) {
			t.Errorf("%+v:\n%s", c, got)
		}
		stopped, _ := recorded(second).Stopped(second.names)
		if got := shown(renderAll(fleetOf(project, c.after, "", stopped, &faults), &faults)); strings.Contains(got, c.meanwhile) || len(faults) > 0 {
			t.Errorf("%+v, in the last wave: %v\n%s", c, faults.Err(), got)
		}
	}
}

// randomProject has one node with a provider, and others with any number of consumers.
func randomProject(t *rapid.T) string {
	nodes := []string{"hub: true, modules: [pg]"}
	for range rapid.IntRange(0, 5).Draw(t, "nodes") {
		modules := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"app", "web", "firewall", "{name: b, module: app}", "{name: c, module: app}", "pg"}), rapid.ID).Draw(t, "modules")
		providers := ""
		if strings.Contains(fmt.Sprint(modules), "app") {
			providers = ", providers: {database: a}"
		}
		nodes = append(nodes, fmt.Sprintf("site: s%d, hub: %t, modules: [%s]%s", rapid.IntRange(0, 2).Draw(t, "site"), rapid.Bool().Draw(t, "hub"), strings.Join(modules, ", "), providers))
	}
	return rapid.SampledFrom([]string{"", "every_node: [overlay], "}).Draw(t, "overlay") + on(nodes...)
}

// recorded returns the state after a project's first wave, with something sealed for each credential.
func recorded(f *Fleet) state.State {
	next, _ := f.Record(f.names)
	for _, node := range next.Nodes {
		for i := range node.Bindings {
			node.Bindings[i].Credential = "sealed"
		}
	}
	return state.Parse(imagetest.Must(next.Encode()), new(yamldoc.Faults))
}

func TestRenderingIsDeterministicAndLeavesItsInputsAlone(t *testing.T) {
	const template = "{{json .}} ${secret:database}"
	rapid.Check(t, func(t *rapid.T) {
		var faults yamldoc.Faults
		before, project := randomProject(t), randomProject(t)
		earlier := func() state.State {
			return recorded(New(fleetOf(before, "", template, state.State{}, &faults), &faults))
		}
		in, twin := fleetOf(project, "", template, earlier(), &faults), fleetOf(project, "", template, earlier(), &faults)
		f, rendered := renderAll(in, &faults)
		next, _ := f.Record(f.names)
		if err := faults.Err(); err != nil {
			t.Fatal(err)
		}
		for name := range in.Modules { // functions can't be compared
			if !reflect.DeepEqual(in.Modules[name].Module, twin.Modules[name].Module) {
				t.Fatalf("the module %s was modified", name)
			}
		}
		if !reflect.DeepEqual([]any{in.Project, in.Placement, in.State, in.Facts}, []any{twin.Project, twin.Placement, twin.State, twin.Facts}) {
			t.Fatal("an input was modified")
		}
		if diff := cmp.Diff(shown(f, rendered), shown(renderAll(twin, &faults))); diff != "" {
			t.Fatalf("equal inputs differ:\n%s", diff)
		}
		saved := state.Parse(imagetest.Must(next.Encode()), &faults)
		if diff := cmp.Diff(shown(f, rendered), shown(renderAll(fleetOf(project, "", template, saved, &faults), &faults))); diff != "" || len(faults) > 0 {
			t.Fatalf("the state that is saved renders otherwise: %v\n%s", faults.Err(), diff)
		}
	})
}

func TestPortsAndAddressesAreUniqueAndStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var faults yamldoc.Faults
		first := New(fleetOf(randomProject(t), "", "", state.State{}, &faults), &faults)
		second := New(fleetOf(randomProject(t), "", "", recorded(first), &faults), &faults)
		addresses := map[netip.Addr]bool{}
		for _, node := range second.names {
			was, now := first.mesh.Member(node).Overlay, second.mesh.Member(node).Overlay
			if now.IsValid() && (addresses[now] || was.IsValid() && was != now) {
				t.Fatalf("%s had the address %s, and has %s", node, was, now)
			}
			addresses[now] = true
			taken := map[resource.Socket]bool{}
			for _, use := range second.Ports(node) {
				if old := first.instances[use.Instance]; taken[use.Port] || old != nil && old.listen(use.Listen) != nil && old.listen(use.Listen).Machine() != use.Port {
					t.Fatalf("%+v is taken, or has moved", use)
				}
				taken[use.Port] = true
			}
		}
	})
}
