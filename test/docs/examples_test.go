// Package docs holds the manual to the product: its commands run, its files are valid and its links lead somewhere.
package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestMain(m *testing.M) { clitest.Main(m, cli.Main) }

func pages() []string {
	return append(imagetest.Must(filepath.Glob("../../docs/*.md")), imagetest.Must(filepath.Glob("../../*.md"))...)
}

func read(path string) string { return string(imagetest.Must(os.ReadFile(path))) }

// shell runs a script in a folder, with this program as outfit.
func shell(t *testing.T, folder, script string) clitest.Result {
	t.Helper()
	outfit := clitest.Outfit(t, folder, nil)
	if link := filepath.Join(folder, "bin/outfit"); os.Mkdir(filepath.Dir(link), 0o750) == nil {
		imagetest.Check(os.Symlink(outfit.Path, link))
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = folder, outfit.Env
	return clitest.Show(t, cmd)
}

func TestGettingStartedWorksAsWritten(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	shell(t, folder, strings.Join(clitest.Scripts("../../docs/getting-started.md", "Try it here"), "")).Exits(0).
		Says("Hello from here!", "+Hi from here", "rollback to 1")
	if got := read(filepath.Join(folder, "quickstart/node/greeting.txt")); got != "Hello from here!\n" {
		t.Errorf("after the rollback it says %q", got)
	}
}

func TestTheSampleWorkflowPassesUntilSomethingDiffers(t *testing.T) {
	t.Parallel()
	folder, steps := t.TempDir(), "cd p\n"
	for _, step := range regexp.MustCompile(`(?m)run: (outfit .*)$`).FindAllStringSubmatch(read("../../examples/ci/outfit.yml"), -1) {
		steps += step[1] + "\n"
	}
	// A runner has only what is in git, and no admin key.
	shell(t, folder, "outfit init --example -C p; outfit apply -C p --yes; rm -r p/.outfit home").Exits(0)
	shell(t, folder, steps+"cat outfit.sarif").Exits(0).Says("Nothing to do", `"executionSuccessful": true`)
	shell(t, folder, "echo > p/node/etc/hello.conf; "+steps).Exits(4)
	shell(t, folder, "echo > p/modules/hello/image/var/lib/dpkg/status; "+steps).Exits(3)
}

func TestTheImportAndAuditExamplesRun(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, "compose.yaml"), []byte("services: {web: {image: nginx, environment: {TOKEN: abc}}}"))
	imagetest.WriteFile(filepath.Join(folder, "compose.prod.yaml"), []byte("services: {web: {ports: ['80:80']}}"))
	shell(t, folder, clitest.Scripts("../../docs/importing.md", "Importing a Compose project")[0]+"outfit -C shop why 80").Exits(0).Says("Sealed to", "on web1: 80")
	shell(t, folder, "outfit init --example -C p; cd p\n"+clitest.Scripts("../../docs/auditing.md", "The report")[0]).Exits(0).Says("Wrote report.html")
}
