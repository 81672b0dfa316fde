// Package frozen holds today's Outfit to what each release stored and printed. testdata/README.md describes the fixtures.
package frozen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestMain(m *testing.M) { clitest.Main(m, cli.Main) }

const (
	// noProxy refuses connections.
	noProxy  = "http://127.0.0.1:1"
	adminKey = "home/.config/outfit/admin.key"
)

// site is a folder with projects, their nodes and their admin's home.
type site struct {
	t      *testing.T
	folder string
	// proxy is the way to every host.
	proxy string
}

func newSite(t *testing.T, folder string) *site { return &site{t, folder, noProxy} }

func restoredSite(t *testing.T, fixture string) *site {
	s := newSite(t, imagetest.Must(filepath.EvalSymlinks(t.TempDir())))
	load(filepath.Join("testdata", fixture)).restore(s.folder)
	return s
}

// eachVersion gives a test a copy of each fixture.
func eachVersion(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	for _, version := range versions() {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, restoredSite(t, version))
		})
	}
}

func (s *site) path(name string) string    { return filepath.Join(s.folder, name) }
func (s *site) write(name, content string) { imagetest.WriteFile(s.path(name), []byte(content)) }
func (s *site) remove(name string)         { imagetest.Check(os.RemoveAll(s.path(name))) }

func (s *site) read(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(s.path(name))
	if err != nil {
		s.t.Fatal(err)
	}
	return string(content)
}

func (s *site) replace(name, old, replacement string) {
	s.t.Helper()
	if !strings.Contains(s.read(name), old) {
		s.t.Fatalf("%s lacks %q", name, old)
	}
	s.write(name, strings.ReplaceAll(s.read(name), old, replacement))
}

// onBothPlatforms runs a command that must succeed, and has it judge the platform that no node uses too, as 0.1.0 did.
func (s *site) onBothPlatforms(project string, args ...string) clitest.Result {
	s.t.Helper()
	file := project + "/outfit.yaml"
	defer s.write(file, s.read(file))
	s.replace(file, "\ngate:\n", "\ngate:\n  platforms: [linux/amd64, linux/arm64]\n")
	return s.outfit(project, args...).Exits(0)
}

// holds checks the contents of files, by their names.
func (s *site) holds(want map[string]string) {
	s.t.Helper()
	for name, content := range want {
		s.equal(name, s.read(name), content)
	}
}

func (s *site) equal(what, got, want string) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s differs:\n%s", what, diff)
	}
}

func (s *site) pipe(input, project string, args ...string) clitest.Result {
	s.t.Helper()
	cmd := clitest.Outfit(s.t, s.folder, []string{"HTTP_PROXY=" + s.proxy}, append([]string{"-C", project}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return clitest.Show(s.t, cmd)
}

func (s *site) outfit(project string, args ...string) clitest.Result {
	s.t.Helper()
	return s.pipe("", project, args...)
}

// shop runs a command that must succeed in the main project.
func (s *site) shop(args ...string) clitest.Result {
	s.t.Helper()
	return s.outfit("shop", args...).Exits(0)
}

// The values of the secrets that aren't minted.
const (
	licence = "a supplied licence"
	mailKey = "a record's key"
)

func (s *site) supplySecrets() {
	s.t.Helper()
	s.pipe(licence, "shop", "secret", "set", "app/licence").Exits(0)
	s.pipe(mailKey, "shop", "secret", "set", "mail-key").Exits(0)
}

// edition is what the node web has in an edition of the shop.
func edition(name string) map[string]string {
	conf := "the " + name + " edition, as web_app\n"
	return map[string]string{
		"nodes/web/etc/app/current": conf, "nodes/web/loaded": conf, "nodes/web/opt/tool/latest": "the " + name + " tool\n",
		"nodes/web/etc/motd": "Welcome\n", "nodes/web/etc/issue": "web\n",
	}
}

func (s *site) changeEdition(from, to string) {
	s.t.Helper()
	s.replace("shop/outfit.yaml", "edition: "+from, "edition: "+to)
	s.replace("shop/modules/app/tool.txt", from, to)
}
