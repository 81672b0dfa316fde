package ignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// tree writes files into a new folder, with a home of its own, and returns the folder.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", filepath.Join(top, "home"))
	t.Setenv("XDG_CONFIG_HOME", "")
	for name, content := range files {
		path := filepath.Join(top, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func ignoredAmong(t *testing.T, g *Git, top string, names ...string) []string {
	t.Helper()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		ignored, err := g.Ignores(filepath.Join(top, name), false)
		if err != nil {
			t.Fatal(err)
		}
		return !ignored
	})
}

func TestGitAgrees(t *testing.T) {
	names := []string{
		".env", "a.key", "b.log", "1.log", "#note", "!bang", "space ", "{a,b}", "a", "build/out", "build/keep", "build/deep/keep",
		"config/.env", "config/a.key", "config/build", "config/sub/a.key", "x/config/x/config/a.key", "x/y/z",
	}
	files := map[string]string{}
	for _, name := range names {
		files[name] = ""
	}
	top := tree(t, files)
	git := func(input string, args ...string) string {
		command := exec.CommandContext(t.Context(), "git", append([]string{"-C", top}, args...)...)
		command.Stdin = strings.NewReader(input)
		output, err := command.Output()
		if command.ProcessState == nil || command.ProcessState.ExitCode() > 1 { // 1 means that nothing is ignored
			t.Fatal(err)
		}
		return string(output)
	}
	git("", "init")
	for _, c := range []struct{ top, config string }{
		{".env\n!config", ""},
		{"*\n!*/\n!*.log", ""},
		{"/*\n!/config\n/config/*\n!/config/sub", ""},
		{"build/", ""},
		{"build\n!build/keep", ""},
		{"build/*\n!build/keep", ""},
		{"build/**\n!build/keep\n!build/deep/keep", ""},
		{"build/**/", ""},
		{"**/config/a.key", ""},
		{"x/**/z\nconfig/**/*.key", ""},
		{"x/**/*\n!x/y", ""},
		{"/a.key\nconfig/sub", ""},
		{"[!a].*\n", ""},
		{"[[:digit:]].log\n[a-", ""},
		{"#note\n\\!bang\nspace\\ \n*.key   ", ""},
		{"\\#note\nspace \n/\n!\n", ""},
		{"{a,b}", ""},
		{"a**key\n?.log", ""},
		{"**", ""},
		{"*.key", "!a.key\n/build"},
		{"config", "!a.key"},
		{"!*.key", "/*.key"},
		{"\uFEFF.env\r\nbuild/\r\n*.log \r\n", ""},
	} {
		for name, content := range map[string]string{".gitignore": c.top, "config/.gitignore": c.config} {
			if err := os.WriteFile(filepath.Join(top, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		listed := git(strings.Join(names, "\x00"), "check-ignore", "-z", "--stdin")
		want := strings.FieldsFunc(listed, func(r rune) bool { return r == 0 })
		if got := ignoredAmong(t, NewGit(filepath.Join(top, "config"), ""), top, names...); !slices.Equal(got, want) {
			t.Errorf("%q\n got %q\nwant %q", c, got, want)
		}
	}
}

func TestWhereRulesComeFrom(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a\r\n")
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"the project, with no repository":  {map[string]string{"r/.gitignore": "a", "r/p/.gitignore": "b", "home/.config/git/ignore": "c"}, "b"},
		"the repository above the project": {map[string]string{".gitignore": "c", "r/.git/HEAD": "", "r/.gitignore": "a", "r/p/.gitignore": "b"}, "a b"},
		"info/exclude":                     {map[string]string{"r/.git/info/exclude": "a\nb", "r/.gitignore": "!b"}, "a"},
		"the user's default file":          {map[string]string{"r/.git/HEAD": "", "home/.config/git/ignore": "c"}, "c"},
		"core.excludesFile":                {map[string]string{"r/.git/HEAD": "", "home/.gitconfig": "[core]\n\texcludesfile = ~/mine\n", "home/mine": "b"}, "b"},
		"PowerShell's UTF-16":              {map[string]string{"r/p/.gitignore": utf16}, "a"},
		"a worktree": {
			map[string]string{"r/.git": "gitdir: ../main/worktrees/r\n", "main/worktrees/r/commondir": "../..\n", "main/info/exclude": "/p/m/c"}, "c",
		},
	} {
		project := filepath.Join(tree(t, c.files), "r/p")
		module := filepath.Join(project, "m")
		if got := strings.Join(ignoredAmong(t, NewGit(module, project), module, "a", "b", "c"), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
