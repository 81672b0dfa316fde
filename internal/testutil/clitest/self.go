package clitest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const beOutfit = "CLITEST_BE_OUTFIT"

// Main runs a package's tests, or main if Outfit has started the test program.
func Main(m *testing.M, main func() int) {
	if os.Getenv(beOutfit) != "" {
		os.Exit(main())
	}
	os.Exit(m.Run())
}

// Outfit returns a command that runs the test program as Outfit, in a folder. It can reach
// nothing off loopback, and none of this machine's logins or engines.
func Outfit(t *testing.T, folder string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), imagetest.Must(os.Executable()), args...)
	cmd.Dir = folder
	cmd.Env = append([]string{
		beOutfit + "=1", "HOME=" + filepath.Join(folder, "home"), "PATH=" + filepath.Join(folder, "bin") + ":" + os.Getenv("PATH"),
		"GORACE=atexit_sleep_ms=0", "HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=127.0.0.1", "DOCKER_HOST=unix:///nonexistent/engine.sock",
	}, env...)
	return cmd
}

// Show is Run, and with E2E_SHOW set logs what Outfit printed.
func Show(t *testing.T, cmd *exec.Cmd) Result {
	t.Helper()
	r := Run(t, cmd)
	if os.Getenv("E2E_SHOW") != "" {
		t.Logf("$ outfit %s\n%s", strings.Join(cmd.Args[1:], " "), r)
	}
	return r
}
