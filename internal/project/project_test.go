package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// folderWith returns a project's folder whose outfit.yaml has some further keys.
func folderWith(t *testing.T, keys string) string {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, File), []byte("outfit: 1\nname: shop\n"+keys))
	return folder
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestAFolderWithNoProjectIsInvalid(t *testing.T) {
	_, err := Bare(t.TempDir())
	if !errors.Is(err, ErrNone) || fault.KindOf(err) != fault.Invalid {
		t.Errorf("got %v", err)
	}
}

func TestPathsStartFromTheirFolder(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for written, want := range map[string]string{
		"": "", "a/../b": "/project/b", "/etc//x": "/etc/x", "~": "/home/me", "~/key": "/home/me/key", "~other": "/project/~other",
	} {
		if got := Resolve("/project", written); got != want {
			t.Errorf("%q is %q, want %q", written, got, want)
		}
	}
}

func TestNodesAreSortedAndATypoGetsASuggestion(t *testing.T) {
	p := imagetest.Must(Bare(folderWith(t, "nodes: {web: {ssh: web}, database: {ssh: database}}")))
	for _, names := range [][]string{nil, {"web", "database", "web"}} {
		if got := imagetest.Must(p.Nodes(names)); !slices.Equal(got, []spec.Name{"database", "web"}) {
			t.Errorf("%q selects %q", names, got)
		}
	}
	_, err := p.Nodes([]string{"databse"})
	wantError(t, err, `did you mean "database"?`)
}

func TestValidationRefusesWhatNoSingleKeyShows(t *testing.T) {
	for keys, want := range map[string]string{
		"nodes: {a: {ssh: web}, b: {ssh: web}}":                           "the nodes a and b are the same machine",
		"nodes: {a: {local: true, root: x}, b: {local: true, root: ./x}}": "the nodes a and b are the same machine",
		"nodes: {a: {local: true, root: /}}":                              "leave root out",
		"nodes: {a: {ssh: web, settings: {app: {x: 1}}}}":                 "the module app is not on node a",
		"nodes: {a: {ssh: web, attestation: absent.json}}":                "absent.json: no such file",
		"ssh_config: absent":                                              "absent: no such file",
		"gate: {signatures: [{image: a, key: absent.pub}]}":               "absent.pub: no such file",
		"images: {a: {from: 'project:b'}}":                                `the project has no image "b"`,
		"images: {a: {from: 'project:b'}, b: {from: 'project:a'}}":        "leads back to itself",
		"images: {a: {from: 'project:b:2'}, b: {from: 'redis:1'}}":        `has the tag "1", not "2"`,
		"images: {a: {base: 'project:b'}, b: {base: 'project:a'}}":        "images are composed from each other: a -> b -> a",
	} {
		var faults yamldoc.Faults
		imagetest.Must(Read(folderWith(t, keys), &faults)).Validate(&faults)
		wantError(t, faults.Err(), want)
	}
}

func TestImagesAreSelectedByNameTagOrMatrix(t *testing.T) {
	p := imagetest.Must(Bare(folderWith(t, `images:
  cache: {from: "redis:7"}
  alias: {from: "project:cache"}
  tool: {base: "alpine:${matrix:v}", tag: "v${matrix:v}", matrix: {v: ["1", "2"]}}
`)))
	for name, want := range map[string]string{
		"cache": "[cache]", "cache:7": "[cache]", "alias": "[alias]", "tool": "[tool:v1 tool:v2]", "tool:v2": "[tool:v2]",
	} {
		if got := fmt.Sprint(namesOf(imagetest.Must(p.ImagesNamed([]string{name})))); got != want {
			t.Errorf("%s selects %s, want %s", name, got, want)
		}
	}
	if alias := imagetest.Must(p.ImageNamed("alias")); alias.Origin != "cache" || alias.Label() != "7" {
		t.Errorf("the alias is %s:%s", alias.Origin, alias.Label())
	}
	_, err := p.ImageNamed("tool")
	wantError(t, err, "name one of tool:v1 and tool:v2")
	_, err = p.ImageNamed("cache:8")
	wantError(t, err, `there is no image "cache:8"`)
}

func TestAModuleReadsOnlyItsOwnFilesAndEachOnce(t *testing.T) {
	parent := t.TempDir()
	folder := filepath.Join(parent, "app")
	imagetest.WriteFile(filepath.Join(parent, "outside"), nil)
	imagetest.WriteFile(filepath.Join(folder, "module.yaml"), []byte("{name: app, version: 1.0.0}"))
	imagetest.WriteFile(filepath.Join(folder, "files", "config"), []byte("first"))
	imagetest.Check(os.Symlink("../outside", filepath.Join(folder, "link")))
	module := ModuleFolder{Path: folder, Shown: "app"}.Read(new(yamldoc.Faults))
	for name, want := range map[string]string{
		"../outside": "reaches outside", "link": "reaches outside", "files": "not a regular file", "absent": "has no file",
	} {
		_, err := module.Read(name)
		wantError(t, err, want)
	}
	imagetest.Must(module.Read("files/config"))
	imagetest.WriteFile(filepath.Join(folder, "files", "config"), []byte("edited"))
	if got := string(imagetest.Must(module.Read("files/config"))); got != "first" {
		t.Errorf("a second node would get %q", got)
	}
}
