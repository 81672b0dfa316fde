package modules

import (
	"strings"
	"testing"
)

func TestStrategies(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0 dependencies: {lib: ^1.1}", "app 1.5.0 dependencies: {lib: ^1.1}", "lib 1.0.0", "lib 1.1.0", "lib 1.2.0", "lib 1.3.0-rc.1")
	w.on, w.rest = "app", "resolution: {strategy: strict}\nmodules: {app: 1.5.0}"
	w.refuses(2, "lock").Says("strict", "lib ^1.1")
	w.rest = "resolution: {strategy: strict}\nmodules: {app: 1.5.0, lib: =1.1.0}"
	w.locks("app 1.5.0, lib 1.1.0")
	w.rest = "resolution: {strategy: STRICT}"
	w.locks("app 1.5.0, lib 1.1.0", "--update")
	w.rest = "resolution: {strategy: minimal}"
	w.locks("app 1.5.0, lib 1.1.0")
	w.locks("app 1.0.0, lib 1.1.0", "--update")
	w.rest = "resolution: {allow_prerelease: true}"
	w.locks("app 1.5.0, lib 1.3.0-rc.1", "--update")
	w.rest = ""
	w.locks("app 1.5.0, lib 1.2.0")
	w.rest = "modules: {lib: v1.3.0-rc.1}"
	w.locks("app 1.5.0, lib 1.3.0-rc.1")
}

func TestAVersionForANewerOutfitIsPassedOver(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0", "app 2.0.0 min_provisioning_version: 99.0.0")
		w.on = "app"
		w.locks("app 1.0.0")
		w.refuses(0, "outdated").Says("(2.0.0 needs Outfit 99.0.0 or newer")
		w.rest = "modules: {app: ^2}"
		w.refuses(2, "lock").Says("app 2.0.0 needs Outfit 99.0.0 or newer")
	})
}

func TestAnUpdateMovesAsLittleElseAsItCan(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0 dependencies: {lib: ^1, base: ^1}", "lib 1.0.0", "base 1.0.0", "tool 1.0.0")
	w.on = "app, tool"
	w.locks("app 1.0.0, base 1.0.0, lib 1.0.0, tool 1.0.0")
	w.core.publish("app 2.0.0 dependencies: {lib: ^2, base: ^1}", "lib 1.1.0", "lib 2.0.0", "base 1.1.0", "tool 1.1.0", "new 1.0.0 dependencies: {base: ^1}")
	w.on = "app, tool, new"
	w.locks("app 1.0.0, base 1.0.0, lib 1.0.0, new 1.0.0, tool 1.0.0")
	w.locks("app 1.0.0, base 1.0.0, lib 1.1.0, new 1.0.0, tool 1.0.0", "--update", "lib").Says("lib gets 1.1.0 rather than 2.0.0")
	w.locks("app 2.0.0, base 1.0.0, lib 2.0.0, new 1.0.0, tool 1.0.0", "--update", "app").Says("~ module app 1.0.0 -> 2.0.0")
	w.refuses(2, "lock", "--update", "tol").Says(`did you mean "tool"`)
	w.refuses(1, "lock", "--update", "tool", "--offline").Says("--offline")
	// A pin that no longer fits moves by itself, to a version newer than the cached listing.
	w.core.publish("tool 3.0.0")
	w.rest = "modules: {tool: ^3}"
	w.locks("app 2.0.0, base 1.0.0, lib 2.0.0, new 1.0.0, tool 3.0.0")
	w.locks("app 2.0.0, base 1.1.0, lib 2.0.0, new 1.0.0, tool 3.0.0", "--update")
}

func TestWithoutPinsAListingIsTrustedForItsCacheTTL(t *testing.T) {
	onEachKind(t, func(w *world) {
		w.core.publish("app 1.0.0")
		w.on, w.rest = "app", "resolution: {pin_versions: false}"
		w.locks("app 1.0.0")
		w.core.publish("app 1.1.0")
		w.silently(func() { w.locks("app 1.0.0") })
		w.core.keys = "cache_ttl: 1ms"
		w.silently(func() { w.locks("app 1.0.0", "--offline") })
		w.refuses(4, "lock", "--check")
		w.installs("app", "core 1.1.0")
	})
}

func TestConflictStrategies(t *testing.T) {
	w := newWorld(t, web)
	extra := w.add("extra", web, "priority: 50")
	w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "lib 1.0.0", "lib 2.0.0")
	extra.publish("tool 1.0.0 dependencies: {lib: ^2}")
	w.on, w.rest = "app, tool", "resolution: {conflict_strategy: latest}"
	w.locks("app 1.0.0, lib 2.0.0, tool 1.0.0").Says("warning: conflict_strategy latest", "+ overrule lib")
	if got := w.lock().Overruled; len(got) != 1 || got[0].Module != "lib" || got[0].Dropped.By != "app" || got[0].Kept.Constraint.String() != "^2" {
		t.Errorf("the lock records %+v", got)
	}
	w.silently(func() {
		w.refuses(0, "apply", "--yes", "--locked").Says("warning: conflict_strategy latest")
		w.refuses(0, "why", "lib").Says("app 1.0.0 needs ^1 (overruled)")
	})
	w.rest = "resolution: {conflict_strategy: highest_priority}"
	w.locks("app 1.0.0, lib 1.0.0, tool 1.0.0").Says("warning: conflict_strategy highest_priority")
	w.rest += "\nmodules: {lib: ^2}"
	w.locks("app 1.0.0, lib 2.0.0, tool 1.0.0")
	w.rest, extra.keys = "resolution: {conflict_strategy: highest_priority}", ""
	w.refuses(2, "lock").Says("priority")
	w.rest = ""
	w.refuses(2, "lock")
	w.on = "tool"
	if w.locks("lib 2.0.0, tool 1.0.0"); strings.Contains(w.read("outfit.lock"), "overruled") {
		t.Error("the lock still records an overrule")
	}
}

func TestAModuleComesFromTheHighestRepositoryThatHasItsName(t *testing.T) {
	w := newWorld(t, web)
	public := w.add("public", web, "")
	w.core.publish("app 1.0.0")
	public.publish("app 9.0.0", "tool 1.0.0")
	w.on = "app"
	public.Take()
	w.installs("app", "core 1.0.0")
	if asked := public.Take(); len(asked) > 0 {
		t.Errorf("a lower repository was asked:\n%s", asked)
	}
	w.rest = "modules: {app: ^9}"
	w.refuses(2, "lock").Says("repository core has app 1.0.0")

	// A pin stays when a higher repository gets the name, until it is updated.
	w.on, w.rest = "app, tool", ""
	w.installs("tool", "public 1.0.0")
	w.core.publish("tool 0.5.0")
	w.locks("app 1.0.0, tool 1.0.0", "--update", "app")
	w.locks("app 1.0.0, tool 0.5.0", "--update", "tool").Says("~ module tool 1.0.0 from public -> 0.5.0 from core")

	// It doesn't when the project changes the order.
	public.keys = "priority: 101"
	w.refuses(4, "lock", "--check")
	w.installs("app", "public 9.0.0")
	public.keys = "priority: 101, enabled: false"
	w.installs("app", "core 1.0.0")
	w.write("modules/app/left-over", "")
	w.refuses(0, "check").Says("warning: modules/app has no module.yaml", "so app comes from core")
	w.write("modules/app/module.yml", "")
	w.refuses(2, "check").Says("modules/app/module.yml would be passed over for the app in repository core")
	w.write("modules/app/module.yaml", "{name: app, version: 0.1.0-dev}")
	if w.locks("app 0.1.0-dev, tool 0.5.0"); w.lock().Modules["app"].Digest != "" {
		t.Error("a local module has a digest")
	}
}

func TestALocalRepositoryHasVersionsAndNoDigests(t *testing.T) {
	w := newWorld(t, web)
	w.core.source = "{type: local, local: {path: shared}}"
	w.on = "app"
	w.refuses(2, "lock").Says("outfit.yaml:5:", "repository core: shared: no such file")
	w.core.send = w.core.sendWithOutfit("local:" + w.path("shared"))
	w.core.publish("app 1.0.0")
	w.locks("app 1.0.0")
	w.core.publish("app 1.1.0")
	w.write("shared/app/1.0.0/files/note", "edited")
	w.installs("app", "edited", "--locked", "--offline")
	w.locks("app 1.1.0", "--update", "--offline")
	w.write("shared/app/1.2.0/module.yaml", "{name: app, version: 1.3.0}")
	w.refuses(2, "lock", "--update").Says("shared/app/1.2.0/module.yaml:1:22: the version 1.3.0 must equal the folder's, 1.2.0")
}

func TestAnUpdateNeedNotSettleALockedConflictAgain(t *testing.T) {
	w := newWorld(t, web)
	extra := w.add("extra", web, "priority: 50")
	w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "lib 1.0.0", "lib 2.0.0", "other 1.0.0")
	extra.publish("tool 1.0.0 dependencies: {lib: ^2}")
	w.on, w.rest = "app, tool, other", "resolution: {conflict_strategy: highest_priority}"
	w.locks("app 1.0.0, lib 1.0.0, other 1.0.0, tool 1.0.0")
	w.core.publish("other 1.1.0")
	extra.keys = ""
	w.locks("app 1.0.0, lib 1.0.0, other 1.1.0, tool 1.0.0", "--update", "other")
}

func TestOnlyTheImpliedModulesThatAreNeededCount(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("base 1.0.0", "base 2.0.0", "mail 1.0.0 dependencies: {base: ^1}", "db 1.0.0 provides: [mail], dependencies: {base: ^2}",
		"store 1.0.0 provides: [mail], dependencies: {base: }", "a 1.0.0 requires: [db, mail]", "b 1.0.0 requires: [store, mail]", "c 1.0.0 requires: [mail]")
	w.on = "b"
	w.locks("b 1.0.0, base 2.0.0, store 1.0.0")
	w.on = "a"
	w.locks("a 1.0.0, base 2.0.0, db 1.0.0")
	w.on = "c"
	w.locks("base 1.0.0, c 1.0.0, mail 1.0.0")
	w.rest = "modules: {base: ^2}"
	w.refuses(2, "lock").Says("mail is needed because a module has it under `requires`")
}

func TestALockThatAnImpliedModuleShapedIsCurrent(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0 dependencies: {lib: }, requires: [db]", "db 1.0.0 dependencies: {lib: ^2.0.0-rc.1}", "lib 1.0.0", "lib 2.0.0-rc.1")
	w.on = "app"
	w.locks("app 1.0.0, db 1.0.0, lib 2.0.0-rc.1")
	w.silently(func() { w.refuses(0, "lock", "--check") })
}

func TestCheckSaysWhenTheLockedVersionsNoLongerFit(t *testing.T) {
	w := newWorld(t, web)
	w.core.publish("app 1.0.0 dependencies: {lib: ^1}", "lib 1.0.0")
	w.on = "app"
	w.locks("app 1.0.0, lib 1.0.0")
	w.write("modules/own/module.yaml", "{name: own, version: 1.0.0, dependencies: {lib: ^2}}")
	w.on = "app, own"
	w.refuses(0, "check").Says("don't fit", "own 1.0.0 needs lib ^2", "as far as can be told offline")
	w.refuses(4, "check", "--locked")
}
