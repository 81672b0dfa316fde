package render

import (
	"encoding/json"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/wiring"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	projectFile = "{outfit: 1, name: p, settings: {m: {env: {B: 2}}}, nodes: {n: {local: true, modules: [m]}}}"
	moduleStart = "name: m\nversion: 1.0.0\nimages: {i: nginx}\nsettings: {text: a b, env: {A: 1}, nested: '${setting:text}'}\ninstall:\n" +
		"- {id: first, type: run, command: x, env: '${setting:env}'}\n"
)

// renderNode renders the node n.
func renderNode(project *spec.Project, modules map[spec.Name]Module, faults *yamldoc.Faults) Rendered {
	return New(Inputs{
		Project: project, Modules: modules, Placement: wiring.Place(project, map[spec.Name]*spec.Module{"m": modules["m"].Module}, state.State{}, faults),
		Facts: map[spec.Name]Facts{"n": {Location: state.Location{Host: "192.0.2.1"}}}, Digests: map[string]digest.Digest{"m/i": digest.FromString("")},
	}, faults).Node("n", faults)
}

func load(project, module string, faults *yamldoc.Faults) (*spec.Project, map[spec.Name]Module) {
	modules := map[spec.Name]Module{}
	if parsed := spec.ParseModule("module", []byte(module), faults); parsed != nil {
		modules["m"] = Module{Module: parsed, Read: func(string) ([]byte, error) { return nil, fs.ErrNotExist }}
	}
	return spec.ParseProject("project", []byte(project), faults), modules
}

func rendered(install string) ([]resource.Resource, error) {
	var faults yamldoc.Faults
	project, modules := load(projectFile, moduleStart+install, &faults)
	return renderNode(project, modules, &faults).Resources[2:], faults.Err()
}

var refusals = map[string]string{
	"- {id: a, type: file, path: /a, content: x, source: y}":                                                            "either content or source",
	"- {id: a, type: file, path: /a, content: x, template: true}":                                                       "template goes with source",
	"- {id: a, type: file, path: /a, content: 'x${setting:env}'}":                                                       "is a map",
	"- {id: a, type: file, path: /a, content: '${setting:nested}'}":                                                     "can't hold another setting",
	"- {id: a, type: file, path: /a, content: '${platform:arch}'}":                                                      "can't be filled in a module's resources",
	"- {id: a, type: file, path: /a, content: x, restart_on: [first]}":                                                  `unknown key "restart_on"`,
	"- {id: a, type: file, path: /a, content: x}\n- {id: b, type: directory, path: /a/b/c}":                             "which m.a makes a file",
	"- {id: b, type: directory, path: /a/b}\n- {id: a, type: link, path: /a, target: x}":                                "which must come first",
	"- {id: a, type: service, name: x}\n- {id: b, type: service, name: x.service}":                                      "both manage x.service",
	"- {id: a, type: service, name: x, unit: u}\n- {id: b, type: link, path: /etc/systemd/system/x.service, target: y}": "both write",
	"- {id: a, type: container, image: i, ports: ['80:1']}\n- {id: b, type: container, image: i, ports: ['80:2']}":      "both publish",
	"- {id: a, type: container, image: i, volumes: ['/f:/f']}\n- {id: b, type: file, path: /f, content: x}":             "is mounted before m.b makes it",
	"- {id: a, type: container, image: i, ports: ['80:1'], network: host}":                                              "publishes no ports",
	"- {id: a, type: container, image: i, volumes: ['v:/x'], tmpfs: [/x]}":                                              "two mounts",
	"- {id: a, type: container, image: i, entrypoint: x, command: [y]}":                                                 "would ignore the command",
	"- {id: a, type: container, image: i, labels: {dev.outfit.spec: x}}":                                                "can't be a label",
	"- {id: a, type: run, command: x, container: first}":                                                                "m.first is not a container",
	"- {id: a, type: run, command: x, restart_on: [other.x]}":                                                           "not on node n",
	"- {id: a, type: run, command: x, restart_on: [a]}":                                                                 "must come before",
	"- {id: a, type: run, command: x, restart_on: ['']}":                                                                "names nothing",
	"- {id: a, type: run, command: x, volumes: ['v:/x']}":                                                               "only with an image",
	"- {id: a, type: run, command: []}":                                                                                 "the command is empty",
	"- {id: a, type: run, command: x, env: {A: }}":                                                                      "found nothing",
	"- {id: a.b, type: run, command: x}":                                                                                "the id",
}

func TestWhatANodeCouldNotDoIsOneFault(t *testing.T) {
	for install, want := range refusals {
		if _, err := rendered(install); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s:\ngot %v, want %q", install, err, want)
		}
	}
}

func TestTheWordThatAShellWillRunIsFilledAsAScript(t *testing.T) {
	const script = `outfit1_text='a b'; x "${outfit1_text}"`
	for keys, want := range map[string][]string{
		`command: 'x ${setting:text}'`:                                      {"sh", "-c", script},
		`command: [x, '${setting:text}']`:                                   {"x", "a b"},
		`command: [postgres, -c, 'x ${setting:text}']`:                      {"postgres", "-c", "x a b"},
		`command: [sh, -c, 'x ${setting:text}', '${setting:text}']`:         {"sh", "-c", script, "a b"},
		`command: [env, /bin/bash, -eo, pipefail, -c, 'x ${setting:text}']`: {"env", "/bin/bash", "-eo", "pipefail", "-c", script},
		`command: [sh, +e, -c, +u, --, 'x ${setting:text}']`:                {"sh", "+e", "-c", "+u", "--", script},
		`command: [bash, --norc, -O, extglob, -c, 'x ${setting:text}']`:     {"bash", "--norc", "-O", "extglob", "-c", script},
		`command: [sh, run.sh, -c, 'x ${setting:text}']`:                    {"sh", "run.sh", "-c", "x a b"},
		`command: ['x ${setting:text}'], entrypoint: [sh, -c]`:              {script},
	} {
		resources, err := rendered("- {id: a, type: container, image: i, " + keys + "}")
		if body, ok := resources[0].Body.(*resource.Container); err != nil || !ok || !slices.Equal(body.Command, want) {
			t.Errorf("%s: got %+v, %v", keys, resources[0].Body, err)
		}
	}
}

func FuzzRenderingIsDeterministicAndLeavesItsInputsAlone(f *testing.F) {
	f.Add(projectFile, moduleStart+"- {id: f, type: file, path: /f, content: '${node:address}'}\n- {id: c, type: container, image: i, volumes: ['/f:/f'], hosts: {a: '::1'}}")
	f.Add("{outfit: 1, name: p, images: {a: {base: scratch, copy: [{file: x, dest: /}]}}, gate: {waivers: [{}]}, nodes: {n: }}", moduleStart)
	for install := range refusals {
		f.Add(projectFile, moduleStart+install)
	}
	f.Fuzz(func(t *testing.T, projectText, moduleText string) {
		var faults yamldoc.Faults
		project, modules := load(projectText, moduleText, &faults)
		if project == nil || project.Nodes["n"].Source == nil {
			return
		}
		first := renderNode(project, modules, &faults)
		if sameProject, sameModules := load(projectText, moduleText, new(yamldoc.Faults)); !reflect.DeepEqual(project, sameProject) ||
			!reflect.DeepEqual(modules["m"].Module, sameModules["m"].Module) {
			t.Error("an input was modified")
		}
		if !reflect.DeepEqual(first, renderNode(project, modules, &faults)) {
			t.Error("a second rendering differs")
		}
		if len(faults) > 0 || slices.ContainsFunc(resource.Images(first.Resources), func(i resource.Image) bool { return i.Digest == "" }) {
			return
		}
		var onNode resource.Declaration
		if err := json.Unmarshal(imagetest.Must(json.Marshal(first.Declaration)), &onNode); err != nil {
			t.Fatalf("a node would refuse it: %v", err)
		}
		for i, r := range onNode.Resources {
			if resource.Fingerprint(r.Body) != resource.Fingerprint(first.Resources[i].Body) {
				t.Errorf("%s changed on its way to the node", r.ID)
			}
		}
	})
}
