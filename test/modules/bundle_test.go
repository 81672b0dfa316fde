package modules

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestABundleBringsModulesToAnEmptyFolder(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "lib 1.0.0")
		w.on = "app"
		site := filepath.Join(w.t.TempDir(), "site")
		arrives := func(bundle, want string) {
			w.silently(func() {
				for _, command := range [][]string{{"bundle", "import", bundle}, {"check", "--locked"}, {"apply", "--yes", "--locked"}} {
					clitest.Show(w.t, clitest.Outfit(w.t, w.folder, nil, append(command, "-C", site)...)).Exits(0)
				}
			})
			if got := string(imagetest.Must(os.ReadFile(filepath.Join(site, "node/app")))); got != want {
				w.t.Errorf("the site has %q, want %q", got, want)
			}
		}
		w.outfit("bundle", "export", "first").Exits(0).Says("2 modules")
		arrives("first", "core 1.0.0")
		w.core.publish("app 1.1.0 dependencies: {lib: ^1}")
		w.locks("app 1.1.0, lib 1.0.0", "--update")
		w.outfit("bundle", "export", "second", "--since", "first").Exits(0)
		arrives("second", "core 1.1.0")
		w.refuses(2, "bundle", "import", "second", "-C", w.t.TempDir()).Says("leaves out the module lib")
		if _, err := os.Stat(filepath.Join(site, "gitea.token")); err == nil {
			w.t.Error("a token travelled")
		}
	})
}
