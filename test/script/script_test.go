// Package script tests what a user sees, by running the command line in the scripts
// under testdata.
package script

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/outfit/outfit/internal/cli"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"outfit": func() { os.Exit(cli.Main()) }, "buildah": standInBuilder})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("REPOSITORY", imagetest.Must(filepath.Abs("../..")))
			env.Setenv("ARCH", runtime.GOARCH)
			// No script may reach this machine's own engine.
			env.Setenv("DOCKER_HOST", "unix:///nonexistent/engine.sock")
			env.Setenv("OUTFIT_BUILDER", "buildah")
			// Nor any host off loopback, such as the default advisory feed.
			env.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
			// Or each run under the race detector would end with a second's wait.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[registryKey{}] = new(registry)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "replace": replace, "mode": mode, "points": points, "json": jsonValue, "resave": resave, "grow": grow,
			"image": image, "advisory": advisory, "damage": damage, "registry": registryCommand,
			"ids": ids, "hidden": hidden, "sshkey": sshKey, "certificate": certificate, "age-certificate": ageCertificate,
		},
	})
}
