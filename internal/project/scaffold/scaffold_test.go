package scaffold

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func noAdmin() string { return "" }

func TestANewProjectAndModuleAreValid(t *testing.T) {
	for _, draft := range []func(string) (Draft, error){Empty, Example} {
		folder := filepath.Join(t.TempDir(), "My Shop!")
		imagetest.Must(imagetest.Must(draft(folder)).Write(folder, noAdmin))
		if p := imagetest.Must(project.Bare(folder)); p.Spec.Name != "my-shop" {
			t.Errorf("the project is named %q", p.Spec.Name)
		}
		imagetest.Must(imagetest.Must(Module(folder, "web")).Write(folder, noAdmin))
		var faults yamldoc.Faults
		module := project.ModuleFolder{Path: filepath.Join(folder, "modules", "web")}.Read(&faults)
		if len(faults) > 0 || module.Name != "web" {
			t.Errorf("the module isn't a valid one named web: %v", faults.Err())
		}
		if _, err := Module(folder, "web"); fault.KindOf(err) != fault.Invalid {
			t.Errorf("a second module of that name gives %v", err)
		}
	}
}

func TestAFileInTheWayStopsEveryWrite(t *testing.T) {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, project.File), []byte("mine"))
	_, err := imagetest.Must(Example(folder)).Write(folder, func() string {
		t.Error("an admin key was made")
		return ""
	})
	if entries := imagetest.Must(os.ReadDir(folder)); fault.KindOf(err) != fault.Invalid || len(entries) != 1 {
		t.Errorf("got %v, and the files %v", err, entries)
	}
}

func TestAnExistingGitignoreIsKept(t *testing.T) {
	folder := t.TempDir()
	ignore := filepath.Join(folder, ".gitignore")
	imagetest.WriteFile(ignore, []byte("mine"))
	written := imagetest.Must(imagetest.Must(Empty(folder)).Write(folder, noAdmin))
	if content := imagetest.Must(os.ReadFile(ignore)); string(content) != "mine" || slices.Contains(written, ".gitignore") {
		t.Errorf("it has %q, after %q were written", content, written)
	}
}

func TestANodeIsNamedAfterItsHost(t *testing.T) {
	for destination, want := range map[string]string{
		"admin@Web_1.example.com":       "web-1",
		"ssh://me@db.example.com:2222":  "db",
		"root@192.0.2.1":                "server",
		"ssh://[2001:db8::1]:22":        "server",
		"x-ray":                         "server",
		"null":                          "server",
		strings.Repeat("a", 62) + "-bc": strings.Repeat("a", 62),
	} {
		if got := nodeName(spec.Destination(destination)); got != want {
			t.Errorf("%s is named %q, want %q", destination, got, want)
		}
	}
}
