package modules

import (
	"bufio"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestWatchPlansAgainWhenAWatchedFileChanges(t *testing.T) {
	w := newWorld(t, web)
	module := func(name, content string) string {
		return "{name: " + name + ", version: 1.0.0, install: [{id: f, type: file, path: /" + name + ", content: " + content + "}]}"
	}
	w.core.source = "{type: local, local: {path: shared, watch: true}}"
	w.write("shared/app/module.yaml", module("app", "first"))
	w.write("modules/own/module.yaml", module("own", "mine"))
	w.on = "app, own"
	w.refuses(2, "plan", "--watch", "--check")

	cmd := w.command("plan", "--watch")
	output := imagetest.Must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	imagetest.Check(cmd.Start())
	defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop() // which ends a wait that would never end
	lines := bufio.NewScanner(output)
	shows := func(want string) {
		t.Helper()
		var seen string
		for lines.Scan() {
			if seen += lines.Text() + "\n"; strings.Contains(seen, want) && strings.HasPrefix(lines.Text(), "Watching") {
				return
			}
		}
		t.Fatalf("%q never came:\n%s", want, seen)
	}
	shows("+first")
	w.write("shared/app/module.yaml", module("app", "second"))
	shows("+second")
	w.write("modules/own/module.yaml", "name: [")
	shows("modules/own/module.yaml:")
	w.write("modules/own/module.yaml", module("own", "mended"))
	shows("+mended")
	imagetest.Check(cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err != nil || w.read("node/app") != "" {
		t.Errorf("it ended with %v, and the node has %q", err, w.read("node/app"))
	}
}
