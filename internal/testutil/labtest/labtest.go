// Package labtest boots the hosts of test/lab for tests, and runs scripts on them.
package labtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/clitest"
)

// commandTimeout keeps a command that hangs from failing more than its own test.
const commandTimeout = 8 * time.Minute

// Require ends a test program that wasn't started inside the lab.
func Require() {
	if Script() == "" {
		fmt.Fprintln(os.Stderr, "these tests run inside the lab: use `make e2e`")
		os.Exit(1)
	}
}

// Script returns the path of lab.sh.
func Script() string { return os.Getenv("LAB") }

// SSHConfig returns the path of the file that knows each host as hNUMBER.
func SSHConfig() string { return filepath.Join(os.Getenv("LAB_RUN"), "ssh_config") }

// lab doesn't end with the test's context, since cleanups use it too.
func lab(t *testing.T, command string, host int, args ...string) clitest.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	return clitest.Run(t, exec.CommandContext(ctx, Script(), append([]string{command, strconv.Itoa(host)}, args...)...))
}

// Boot starts a fresh host, which lasts as long as the test.
func Boot(t *testing.T, host int, engine string) {
	t.Helper()
	t.Cleanup(func() { lab(t, "down", host).Exits(0) })
	lab(t, "up", host, engine).Exits(0)
}

// Reboot cuts a host's power, and boots it from the same disk.
func Reboot(t *testing.T, host int) {
	t.Helper()
	lab(t, "reboot", host).Exits(0)
}

// RebootWithFailure is Reboot for a host on which a unit must fail.
func RebootWithFailure(t *testing.T, host int, unit string) {
	t.Helper()
	lab(t, "reboot", host).Exits(1).Says("booted with failures", unit)
}

// Try runs a script on a host, apart from SSH.
func Try(t *testing.T, host int, script string, env ...string) clitest.Result {
	t.Helper()
	command := append([]string{"env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root"}, env...)
	return lab(t, "enter", host, append(command, "sh", "-ec", script)...)
}

// Root returns the path at which a running host's files are seen from outside.
func Root(t *testing.T, host int) string {
	t.Helper()
	var pid int
	noted, err := os.ReadFile(filepath.Join(os.Getenv("LAB_RUN"), fmt.Sprint("h", host), "pid"))
	if err == nil {
		_, err = fmt.Sscan(string(noted), &pid)
	}
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("/proc/%d/root", pid)
}
