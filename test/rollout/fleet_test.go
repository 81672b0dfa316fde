// Package rollout runs the command line against many local nodes, and kills it halfway.
package rollout

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestMain(m *testing.M) { clitest.Main(m, cli.Main) }

// tier is a module whose `reload` follows its file, and fails on a node that has ./ill unless the edition is the first.
const tier = `version: 1.0.0
retry_count: 0
settings: {edition: one}
install:
  - {id: conf, type: file, path: /etc/conf, content: "${setting:edition}"}
  - {id: reload, type: run, restart_on: [conf], command: "../hook && cp etc/conf loaded && { test ! -e ill || grep -q one loaded; }"}
`

// hook kills Outfit when ./fuse has burnt down.
const hook = `#!/bin/sh
test -e ../fuse || exit 0
echo >> ../burnt
test "$(wc -l < ../burnt)" -ne "$(cat ../fuse)" || { kill -9 "$(cat ../pid)"; exit 1; }
`

// fleet is a project of three tiers, each of which consumes from the one before.
type fleet struct {
	t      *testing.T
	folder string
}

func newFleet(t *testing.T) fleet {
	f := fleet{t, t.TempDir()}
	f.write("modules/db/module.yaml", "name: db\nprovides: [database]\ngrants: {database: /grants}\nreceives: {database: /received}\n"+tier+
		"  - {id: logins, type: run, restart_on: [received-database], command: ../hook && ls grants > logins}\n")
	f.write("modules/api/module.yaml", "name: api\nrequires: [database]\nsecrets: {database: /secret}\nprovides: [api]\ngrants: {api: /grants}\n"+tier)
	f.write("modules/web/module.yaml", "name: web\nrequires: [api]\nsecrets: {api: /secret}\n"+tier)
	f.write("modules/job/module.yaml", "name: job\nrequires: [database]\nsecrets: {database: /secret}\n"+tier)
	f.write("hook", hook)
	imagetest.Check(os.Chmod(f.path("hook"), 0o700)) //nolint:gosec // it is a program
	return f
}

func (f fleet) path(name string) string    { return filepath.Join(f.folder, name) }
func (f fleet) write(name, content string) { imagetest.WriteFile(f.path(name), []byte(content)) }
func (f fleet) read(name string) string    { return string(imagetest.Must(os.ReadFile(f.path(name)))) }

// declare gives each node, written NAME or NAME=MODULE, that module at an edition.
func (f fleet) declare(edition string, nodes ...string) {
	text := "outfit: 1\nname: p\nnodes:\n"
	for _, node := range nodes {
		name, module, _ := strings.Cut(node, "=")
		if text += fmt.Sprintf("  %s: {local: true, root: %[1]s", name); module != "" {
			text += fmt.Sprintf(", modules: [%s], settings: {%[1]s: {edition: %s}}", module, edition)
		}
		text += "}\n"
	}
	f.write("outfit.yaml", text)
}

func (f fleet) outfit(args ...string) clitest.Result {
	f.t.Helper()
	return clitest.Show(f.t, clitest.Outfit(f.t, f.folder, nil, args...))
}

// clone is the project and its nodes in another folder.
func (f fleet) clone() fleet {
	other := fleet{f.t, f.t.TempDir()}
	clitest.Run(f.t, exec.CommandContext(f.t.Context(), "cp", "-Rp", f.folder+"/.", other.folder)).Exits(0)
	return other
}

// applyUntil kills an apply in the nth command that a node runs, or else just after its nth line of progress. It
// reports whether there were that many.
func (f fleet) applyUntil(n int, inCommand bool) (killed bool) {
	cmd := clitest.Outfit(f.t, f.folder, nil, "apply", "--yes", "--batch", "1")
	progress := bufio.NewScanner(imagetest.Must(cmd.StderrPipe()))
	if inCommand {
		f.write("fuse", fmt.Sprint(n))
		defer func() { imagetest.Check(os.Remove(f.path("fuse"))) }()
	}
	imagetest.Check(cmd.Start())
	f.write("pid", fmt.Sprint(cmd.Process.Pid))
	for progress.Scan() {
		if n--; n == 0 && !inCommand {
			_ = cmd.Process.Kill() // it may have just ended
		}
	}
	_ = cmd.Wait() // the way that it ended is returned
	return inCommand && !cmd.ProcessState.Exited() || !inCommand && n <= 0
}

// files returns what the nodes hold, but for the contents of secrets and of Outfit's own files.
func (f fleet) files(nodes ...string) map[string]string {
	found := map[string]string{}
	for _, node := range nodes {
		imagetest.Check(fs.WalkDir(os.DirFS(f.folder), node, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if found[name] = f.read(name); strings.HasSuffix(name, "secret") || strings.HasSuffix(name, "received") || strings.Contains(name, "/var/") {
					found[name] = ""
				}
			}
			return err
		}))
	}
	return found
}

// requireOneSecret checks that both ends of a binding have the same.
func (f fleet) requireOneSecret(consumer, module, provider string) {
	f.t.Helper()
	if f.read(consumer+"/secret") != f.read(fmt.Sprintf("%s/grants/%s.%s.secret", provider, consumer, module)) {
		f.t.Fatalf("%s and %s have different secrets", consumer, provider)
	}
}
