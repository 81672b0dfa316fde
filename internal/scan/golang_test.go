package scan

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const toolSource = `package main

import "unicode/utf8"

var version, commit = "dev", ""

var protocol = "2.9.9"

type box[T any] struct{ value T }

//go:noinline
func (b *box[T]) Get() T { return b.value }

func inlined(n int) int { return n * utf8.RuneCountInString(commit) }

func unused() {}

func main() { println(version, protocol, inlined((&box[int]{1}).Get())) }
`

// buildTool returns a real program of the module example.com/tool/v2.
func buildTool(t *testing.T, flags ...string) string {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, "go.mod"), []byte("module example.com/tool/v2\ngo 1.22\n"))
	imagetest.WriteFile(filepath.Join(folder, "main.go"), []byte(toolSource))
	build := exec.CommandContext(t.Context(), "go", append([]string{"build", "-buildvcs=false", "-trimpath", "-o", "tool"}, flags...)...)
	build.Dir = folder
	build.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0", "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(imagetest.Must(os.ReadFile(filepath.Join(folder, "tool"))))
}

func goRecord(module, imports string) []byte {
	text := string(imagetest.Advisory("GO-2099-1", "Go", module, "2.99.0", "high"))
	return []byte(strings.Replace(text, `"ranges"`, `"ecosystem_specific": {"imports": [`+imports+`]}, "ranges"`, 1))
}

func TestAGoRecordAppliesOnlyToAProgramWithItsCode(t *testing.T) {
	const tool = "example.com/tool/v2"
	stripped := buildTool(t, "-ldflags=-s -w -X main.version=v2.1.0 -X main.commit=0a1b2c3")
	readable := inventoryOf(t, []string{"tool=" + stripped})
	obfuscated := inventoryOf(t, []string{"tool=" + strings.ReplaceAll(stripped, "runtime.main", "runtime.xxxx")})
	for _, c := range []struct {
		module, imports string
		applies         bool
	}{
		{tool, ``, true},
		{tool, `{"path": "example.com/tool/v2", "symbols": ["inlined"]}`, true},
		{tool, `{"path": "example.com/tool/v2", "symbols": ["other", "box.Get"]}`, true},
		{tool, `{"path": "example.com/tool/v2", "symbols": ["unused"]}`, false},
		{tool, `{"path": "example.com/misspelt", "symbols": ["unused"]}`, true},
		{"stdlib", `{"path": "net/http"}, {"path": "runtime"}`, true},
		{"stdlib", `{"path": "net/http"}`, false},
		{"stdlib", `{"path": "runtime", "goos": ["linux", "windows"]}`, true},
		{"stdlib", `{"path": "runtime", "goos": ["windows"]}`, false},
		{"stdlib", `{"path": "runtime", "goarch": ["wasm"]}`, false},
	} {
		db := databaseOf(goRecord(c.module, c.imports))
		if got := readable.Assess(Target{}, db).Findings; len(got) != 1 || (got[0].NotAffected == "") != c.applies {
			t.Errorf("%s: got %+v", c.imports, got)
		}
		if got := obfuscated.Assess(Target{}, db).Findings; !strings.Contains(c.imports, `"go`) && got[0].NotAffected != "" {
			t.Errorf("%s, with no function table: got %+v", c.imports, got)
		}
	}
}

func TestAGoProgramWithAdvisoriesAndNoVersionIsUnidentified(t *testing.T) {
	inv, target := inventoryOf(t, []string{"tool=" + buildTool(t)}), Target{Config: v1.ImageConfig{Entrypoint: []string{"/tool"}}}
	for module, want := range map[string]string{"example.com/tool/v2": "/tool", "example.com/other": ""} {
		if got := inv.Assess(target, databaseOf(goRecord(module, ""))); got.Unidentified != want || len(got.Findings) > 0 {
			t.Errorf("with a record for %s: got %+v", module, got)
		}
	}
}

func TestAGoProgramsVersionComesFromItsLinkerFlags(t *testing.T) {
	for _, c := range []struct{ module, recorded, flags, want string }{
		{"example.com/t/v2", "(devel)", `-s -w -X example.com/t/v2/pkg/version.Version=2.11.2 -X example.com/t/v2/pkg/version.Codename=x`, "2.11.2"},
		{"example.com/t", "(devel)", `-X 'main.version=v1.2.3-rc.1+abc' -X "main.kubectlVersion=v0.31.2"`, "1.2.3-rc.1"},
		{"example.com/t", "v0.0.0-20250101000000-abcdef123456+dirty", `-X=example.com/common/version.Version=1.8.2`, "1.8.2"},
		{"example.com/t", "v1.0.0", `-X main.version=9.9.9`, "1.0.0"},
		{"example.com/t", "(devel)", `-X k8s.io/component-base/version.gitVersion=v1.30.0`, ""},
		{"example.com/t", "(devel)", `-X main.version=1.0.0 -X example.com/t/api.Version=1.1.0`, ""},
		{"example.com/t/v3", "(devel)", `-X main.version=2.0.0`, ""},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Path: c.module, Version: c.recorded}, Settings: []debug.BuildSetting{{Key: "-ldflags", Value: c.flags}}}
		if got := mainVersion(info, nil, nil); got != c.want {
			t.Errorf("%s: got %q, want %q", c.flags, got, c.want)
		}
	}
}

var functionNameCases = map[string]string{
	"net/http.(*Server).Serve.func1":              "net/http [Server Server.Serve]",
	"gopkg.in/yaml%2ev3.Unmarshal":                "gopkg.in/yaml.v3 [Unmarshal]",
	"vendor/golang.org/x/net/idna.ToASCII":        "golang.org/x/net/idna [ToASCII]",
	"a/b.(*T[go.shape.struct { x/y.Z }]).M-fm":    "a/b [T T.M]",
	"github.com/a-b/c-d.Walk-range1":              "github.com/a-b/c-d [Walk]",
	"slices.Sort[go.shape.[]string,go.shape.int]": "slices [Sort]",
	"memeqbody": " []",
}

func TestFunctionsAreNamedAsAdvisoriesNameThem(t *testing.T) {
	for name, want := range functionNameCases {
		importPath, symbols := parseFunctionName(name)
		if got := fmt.Sprint(importPath, " ", symbols); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func FuzzFunctionName(f *testing.F) {
	for name := range functionNameCases {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if importPath, _ := parseFunctionName(name); len(importPath) > len(name) {
			t.Errorf("%q is in %q", name, importPath)
		}
	})
}
