package schema

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestEveryKeyHasAMeaningAndEveryMeaningAKey(t *testing.T) {
	used := map[string]bool{"*": true}
	for _, f := range []*format{formatOf[spec.Project](), formatOf[spec.Module]()} {
		for name, keys := range f.blocks {
			used[name] = true
			if meanings()[name] == "" {
				t.Errorf("keys.txt has no title for %s", name)
			}
			for _, k := range keys {
				used[name+"."+k.name] = true
				used["*."+k.name] = true
				if meaningOf(name, k.name) == "" {
					t.Errorf("keys.txt lacks %s.%s", name, k.name)
				}
			}
		}
	}
	for name := range meanings() {
		if !used[name] {
			t.Errorf("keys.txt has %s, which no type does", name)
		}
	}
}

// compiled uses another library than the one that writes the schemas, and that checks them against draft 7.
func compiled(t *testing.T, name string) func(document string) error {
	t.Helper()
	compiler := validator.NewCompiler()
	if err := compiler.AddResource(name, imagetest.Must(validator.UnmarshalJSON(bytes.NewReader(imagetest.Must(Files())[name])))); err != nil {
		t.Fatal(err)
	}
	schema := imagetest.Must(compiler.Compile(name))
	return func(document string) error {
		return schema.Validate(imagetest.Must(validator.UnmarshalJSON(bytes.NewReader(imagetest.Must(yaml.YAMLToJSON([]byte(document)))))))
	}
}

func TestTheRepositorysOwnFilesFit(t *testing.T) {
	validators := map[string]func(string) error{"outfit.yaml": compiled(t, ProjectFile), "module.yaml": compiled(t, ModuleFile)}
	count := 0
	err := filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "faulty" || entry.Name() == "bin") {
			return fs.SkipDir
		} else if err != nil || validators[entry.Name()] == nil {
			return err
		}
		count++
		if err := validators[entry.Name()](string(imagetest.Must(os.ReadFile(path)))); err != nil { //nolint:gosec // the repository's own
			t.Errorf("%s: %v", path, err)
		}
		return nil
	})
	if err != nil || count < 10 {
		t.Fatalf("%d files: %v", count, err)
	}
}

// Each line is added to a file's required keys. One that starts with ! must be refused.
const (
	projectLines = `gate: {reject_at_or_above: HIGH, only_fixable: "no", max_advisory_age: off, x-why: 1}
nodes: {a: {ssh: a, modules: [web, {name: b, module: web}], ports: {web: {80: 8080}}, exposure: {web: {80: [10.0.0.0/8]}}}, x-base: 3}
modules: {web: null, db: 1.2}
images: {a: nginx, b: {base: scratch, matrix: {v: [1.10]}, tag: "${matrix:v}", copy: [{file: a, dest: /a, owner: "${matrix:v}"}]}}
nodes:
! nodse: {}
! gate: {scanner: clair}
! gate: {waivers: [{image: a, id: b}]}
! nodes: {a: {ssh: [a]}}
! nodes: {a: {local: maybe}}
! resolution: {max_depth: -1}
! images: {a: {base: scratch, copy: [{file: a, destination: /a}]}}
! repositories: [{name: a, source: {type: oci, oci: {registry: r}}}]`

	moduleLines = `install: [{id: a, type: Container, image: a, command: [a, 1], env: "${setting:env}", init: "${setting:init}", hosts: {a: 10.0.0.1}}]
install: [{id: a, type: file, path: /a, source: a, template: go, mode: 0644}, "${setting:more}"]
own_secrets: {a: /a, b: null, c: {supplied: true}}
listens: [{port: "${setting:port}", from: Mesh}]
description:
! install: [{id: a, type: pod}]
! install: [{id: a, type: file, path: /a, image: a}]
! install: [{id: a, type: link, path: /a}]
! install: [{id: a, path: /a}]
! health_checks: [{command: a, retries: often}]
! listens: [{port: 80, from: everywhere}]
! revert: "${setting:revert}"`
)

func TestWhatTheSchemasTakeAndRefuse(t *testing.T) {
	for name, file := range map[string][2]string{ProjectFile: {"outfit: 1\nname: a\n", projectLines}, ModuleFile: {"name: a\nversion: 1.0.0\n", moduleLines}} {
		validate := compiled(t, name)
		if validate("name: a") == nil {
			t.Errorf("%s requires too little", name)
		}
		for line := range strings.Lines(file[1]) {
			line, wrong := strings.CutPrefix(line, "! ")
			if err := validate(file[0] + line); wrong == (err == nil) {
				t.Errorf("%s: %s gives %v", name, line, err)
			}
		}
	}
}
