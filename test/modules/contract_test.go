package modules

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestApplyAloneResolvesFetchesAndInstalls(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "app 2.0.0 dependencies: {lib: ^3}", "lib 1.9.0", "lib 1.10.0+b.7", "lib 2.0.0", "lib 1.11.0-rc.1")
		w.on = "app"
		w.installs("lib", "core 1.10.0+b.7")
		w.locks("app 1.0.0, lib 1.10.0+b.7")
		// Every kind of repository gives one content the same digest.
		_, _, folder := w.core.module("lib 1.10.0+b.7", "core 1.10.0+b.7")
		if pin := w.lock().Modules["lib"]; pin.Digest != imagetest.Must(pack.Digest(folder)) || pin.Repository != "core" {
			w.t.Errorf("the pin is %+v", pin)
		}
		w.outfit("module", "search", "LIB").Exits(0).Says("lib ", "2.0.0").Lacks("app")
	})
}

func TestACurrentLockAndAWarmCacheMakeNoRequest(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.add("first", web, "priority: 200, cache_ttl: 0")
		w.core.keys = "cache_ttl: 0"
		w.core.publish("app 1.0.0 requires: [database, postgres], optional: [metrics]", "postgres 1.0.0 provides: [database]")
		w.on = "app"
		w.locks("app 1.0.0, postgres 1.0.0")
		w.core.publish("app 1.1.0")
		w.silently(func() {
			for _, command := range []string{"lock", "lock --check", "check --locked", "plan --locked", "apply --yes", "status", "why postgres", "prune"} {
				w.refuses(0, strings.Fields(command)...)
			}
		})
	})
}

func TestWhatTheCacheLacksIsFetchedAgainAtItsPin(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0")
		w.on = "app"
		w.locks("app 1.0.0")
		w.core.publish("app 1.1.0")
		w.dropCache()
		w.silently(func() {
			w.refuses(1, "apply", "--yes", "--offline").Says("module app 1.0.0 from core", "--offline")
			w.refuses(0, "advisories", "status")
			w.refuses(0, "check").Says("valid as far as can be told offline", "not checked", "app")
		})
		w.installs("app", "core 1.0.0", "--locked")
		imagetest.Check(os.WriteFile(filepath.Join(w.path(".outfit/modules/content"), w.lock().Modules["app"].Digest.Encoded(), "files/note"), []byte("edited"), 0o600))
		w.installs("app", "core 1.0.0", "--locked")
	})
}

func TestChangedContentIsRefusedWithBothDigests(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0")
		w.on = "app"
		w.locks("app 1.0.0")
		w.core.replace("app 1.0.0")
		_, _, folder := w.core.module("app 1.0.0", "replaced")
		locked, found := w.lock().Modules["app"].Digest.String(), imagetest.Must(pack.Digest(folder)).String()
		w.installs("app", "core 1.0.0")
		w.refuses(1, "lock", "--update").Says("module app 1.0.0 from core", locked, found)
		w.dropCache()
		w.refuses(1, "apply", "--yes").Says(locked, found, "delete the module's digest")
		w.core.name = "renamed"
		for range 2 { // the second time, from the cache
			w.refuses(1, "lock").Says(locked, found)
		}
		w.write("outfit.lock", strings.Replace(w.read("outfit.lock"), `"digest": "`+locked+`",`, "", 1))
		w.installs("app", "replaced")
	})
}

func TestAnUnreachableRepositoryIsNotAnEmptyOne(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.add("public", web, "priority: 1").publish("app 9.0.0", "tool 1.0.0")
		w.core.publish("app 1.0.0")
		w.on = "app"
		w.locks("app 1.0.0")
		w.core.fail()
		w.refuses(1, "lock", "--update").Says("repository core")
		w.refuses(1, "outdated").Says("repository core")
		w.refuses(1, "module", "search").Says("repository core", "tool")
		w.on = "app, tool"
		w.refuses(1, "lock").Says("repository core", "tool")
		w.refuses(4, "lock", "--check").Says("outfit.lock is out of date")
		w.core.Inject(nil)
		w.refuses(4, "apply", "--yes", "--locked").Says("+ module tool 1.0.0")
		w.locks("app 1.0.0, tool 1.0.0")
	})
}

func TestAnUnsatisfiableProjectIsExplainedAndLeavesTheLock(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "tool 1.0.0 dependencies: {lib: ^2}", "lib 1.0.0", "lib 2.0.0")
		w.on = "app"
		w.locks("app 1.0.0, lib 1.0.0")
		w.on = "app, tool"
		w.refuses(2, "lock").Says("app 1.0.0 needs lib ^1", "tool 1.0.0 needs lib ^2")
		w.on, w.rest = "app, tol", "modules: {lib: ^3}"
		w.refuses(2, "lock").Says(`outfit.yaml:3:56: there is no module "tol" in ./modules and core`, `repository core has lib 2.0.0 and 1.0.0, which "^3" doesn't allow`)
	})
}

func TestOutdatedShowsWhatAnUpdateWouldDoAndWhatHoldsItBack(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "lib 1.0.0")
		w.on = "app"
		w.locks("app 1.0.0, lib 1.0.0")
		w.refuses(0, "outdated").Says("Nothing is outdated")
		w.core.publish("lib 1.1.0", "lib 2.0.0", "lib 3.0.0-rc.1")
		w.refuses(0, "outdated").Says("lib     1.0.0    1.1.0   2.0.0   core  (app 1.0.0 needs ^1)\n").Lacks("\napp")
		type lag struct{ Name, Current, Wanted, Latest string }
		if got := clitest.Decode[struct{ Modules []lag }](w.refuses(0, "outdated", "--json")).Modules; len(got) != 1 || got[0] != (lag{"lib", "1.0.0", "1.1.0", "2.0.0"}) {
			w.t.Errorf("outdated: %+v", got)
		}
		w.refuses(4, "lock", "--update", "--check").Says("~ module lib 1.0.0 -> 1.1.0")
		w.locks("app 1.0.0, lib 1.1.0", "--update")
	})
}
