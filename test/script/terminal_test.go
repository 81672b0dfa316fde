package script

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// applyOnATerminal runs the quick start, and calls answer when it asks.
func applyOnATerminal(t *testing.T, answer func(folder string) string) (screen string, code int, applied bool) {
	t.Helper()
	folder := t.TempDir()
	t.Setenv(admin.KeyVariable, filepath.Join(t.TempDir(), "key"))
	imagetest.Check(exec.CommandContext(t.Context(), "outfit", "init", "--example", "-C", folder).Run())
	cmd := exec.CommandContext(t.Context(), "outfit", "apply", "-C", folder)
	cmd.Env = append(os.Environ(), "TERM=xterm")
	terminal := imagetest.Must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120}))
	defer terminal.Close()
	var shown bytes.Buffer
	for !strings.HasSuffix(shown.String(), "Apply? [y/N] ") {
		if _, err := io.CopyN(&shown, terminal, 1); err != nil {
			t.Fatalf("it never asked:\n%s", &shown)
		}
	}
	imagetest.Must(io.WriteString(terminal, answer(folder)))
	_, _ = io.Copy(&shown, terminal) // a terminal ends with an error when its program does
	_ = cmd.Wait()                   // the exit code is returned
	_, err := os.Stat(filepath.Join(folder, "node/greeting.txt"))
	return shown.String(), cmd.ProcessState.ExitCode(), err == nil
}

func TestOnATerminalApplyAsksAndDrawsBars(t *testing.T) {
	screen, code, applied := applyOnATerminal(t, func(string) string { return "y\n" })
	if code != 0 || !applied || !strings.Contains(screen, "sending 3 of 3 blobs [=====") || !strings.Contains(screen, "here: ran hello.greet") {
		t.Errorf("exit code %d, applied %t:\n%s", code, applied, screen)
	}
}

func TestAnythingButYesAppliesNothing(t *testing.T) {
	for name, keys := range map[string]string{"no": "n\n", "enter": "\n", "end of input": "\x04", "interrupt": "\x03"} {
		if screen, code, applied := applyOnATerminal(t, func(string) string { return keys }); code != 1 || applied {
			t.Errorf("%s: exit code %d, applied %t:\n%s", name, code, applied, screen)
		}
	}
}

func TestAnImageThatIsDeclinedIsNotRecorded(t *testing.T) {
	s := fleettest.New(t)
	s.Image("one", "lib")
	s.Image("two", "lib")
	s.App("one")
	s.Declare("a=app")
	before := s.Read("outfit.yaml")
	cmd := exec.CommandContext(t.Context(), "outfit", "apply", "--image", "app/box=oci:layout:two")
	cmd.Dir = s.Folder
	terminal := imagetest.Must(pty.Start(cmd))
	defer terminal.Close()
	imagetest.Must(io.WriteString(terminal, "n\n"))
	shown, _ := io.ReadAll(terminal) // a terminal ends with an error when its program does
	if err := cmd.Wait(); err == nil || !bytes.Contains(shown, []byte("nothing was applied")) || s.Read("outfit.yaml") != before || s.Read("outfit.lock") != "" {
		t.Errorf("got %v, and then:\n%s%s\n%s", err, s.Read("outfit.yaml"), s.Read("outfit.lock"), shown)
	}
}

func TestAnAdvisoryThatArrivesWhileApplyAsksStillCounts(t *testing.T) {
	screen, code, applied := applyOnATerminal(t, func(folder string) string {
		imagetest.WriteFile(filepath.Join(folder, "advisories/late.json"), imagetest.Advisory("SAMPLE-LATE", "Debian:sample", "outfit-hello", "9", "high"))
		return "yes\n"
	})
	if code != 3 || applied || !strings.Contains(screen, "SAMPLE-LATE") {
		t.Errorf("exit code %d, applied %t:\n%s", code, applied, screen)
	}
}

func TestATerminalGetsColourUnlessItIsRefused(t *testing.T) {
	folder := t.TempDir()
	t.Setenv(admin.KeyVariable, filepath.Join(t.TempDir(), "key"))
	imagetest.Check(exec.CommandContext(t.Context(), "outfit", "init", "--example", "-C", folder).Run())
	for setting, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "outfit plan; outfit plan nowhere; outfit report")
		cmd.Dir, cmd.Env = folder, append(os.Environ(), "TERM=xterm", "NO_COLOR=", setting)
		terminal := imagetest.Must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120}))
		shown, _ := io.ReadAll(terminal) // a terminal ends with an error when its program does
		imagetest.Check(errors.Join(cmd.Wait(), terminal.Close()))
		for _, text := range []string{"\x1b[32maccepted", "\x1b[32m  + ", "\x1b[31merror:"} {
			if bytes.Contains(shown, []byte(text)) != coloured || !bytes.Contains(shown, []byte("Wrote report.html")) {
				t.Errorf("with %s, %q:\n%s", setting, text, shown)
			}
		}
	}
}
