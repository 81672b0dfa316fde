package handlers

import (
	"testing"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const appUnit = "/etc/systemd/system/app.service"

func withUnit(t *testing.T, state, fileState string) *fixture {
	f := newFixture(t)
	f.system.systemd = true
	f.system.unit = machine.Unit{Known: true, State: state, FileState: fileState}
	return f
}

func TestAServiceOfOutfitsOwnComesAndGoes(t *testing.T) {
	f := withUnit(t, "inactive", "disabled")
	app := declare("m.app", &resource.Service{Name: "app.service", Unit: "[Service]"})
	f.differs(app, appUnit+": it is missing", "it is not running (inactive)", "it is not enabled")
	f.apply(app)
	f.called("daemon-reload disable enable restart")
	f.apply(app)
	f.called("daemon-reload start")
	f.remove(app)
	f.called("stop disable daemon-reload")
	f.holds(appUnit, absent)
}

func TestAServiceThatRanBeforeRunsOnWithItsOwnText(t *testing.T) {
	f := withUnit(t, "active", "enabled")
	f.write(appUnit, "theirs")
	app := declare("m.app", &resource.Service{Name: "app.service", Unit: "ours"})
	f.apply(app)
	f.holds(appUnit, "ours")
	f.system.calls = nil
	f.remove(app)
	f.called("disable daemon-reload enable restart")
	f.holds(appUnit, "theirs")
}

func TestAStaticUnitThatOutfitWroteIsWantedAtBoot(t *testing.T) {
	f := withUnit(t, "active", "static")
	app := declare("m.app", &resource.Service{Name: "app.service"})
	f.differs(app)
	f.apply(declare("m.unit", &resource.File{Path: appUnit, Mode: 0o644}))
	f.differs(app, "it is not enabled")
	f.apply(app)
	f.called("daemon-reload add-wants start")
}

func TestAServiceThatCannotRunSaysWhy(t *testing.T) {
	f := withUnit(t, "inactive", "enabled")
	app := declare("m.app", &resource.Service{Name: "app.service"})
	f.system.failing = "start"
	f.fails(f.try(app, plan.Step{}), "start failed\n  | the unit's last words")
	f.system.systemd = false
	_, err := f.observe(app)
	f.fails(err, "doesn't run systemd")
}

func TestTheOverlayDriftsWhileItsUnitStaysActive(t *testing.T) {
	f := withUnit(t, "active", "enabled")
	overlay := declare("outfit.overlay", &resource.Service{Name: resource.OverlayUnit})
	f.write(string(resource.OverlayConfig), "PublicKey = b\nAllowedIPs = 10.0.0.3/32, 10.0.0.2/32\nEndpoint = 192.0.2.2:1\nPublicKey = a\n")
	const prefix = "the interface " + resource.OverlayInterface
	for difference, link := range map[string]machine.Interface{
		" is missing":           {},
		" is down":              {Exists: true},
		" has lost its address": {Exists: true, Up: true},
	} {
		f.system.link = link
		f.differs(overlay, prefix+difference)
	}
	f.system.link = machine.Interface{Exists: true, Up: true, HasIPv4: true}
	routes := []string{"10.0.0.2/32", "10.0.0.3/32"}
	f.system.peers = map[string]machine.Peer{"a": {Endpoint: "192.0.2.9:1"}, "b": {AllowedIPs: routes, Endpoint: "192.0.2.2:1"}}
	f.differs(overlay)
	f.system.peers["b"] = machine.Peer{AllowedIPs: routes, Endpoint: "192.0.2.3:1", Connected: true}
	f.differs(overlay)
	f.system.peers["b"] = machine.Peer{AllowedIPs: routes, Endpoint: "192.0.2.3:1"}
	f.differs(overlay, prefix+" dials a peer at 192.0.2.3:1, not 192.0.2.2:1")
	f.system.peers["b"] = machine.Peer{AllowedIPs: routes[:1], Endpoint: "192.0.2.2:1"}
	f.differs(overlay, prefix+" routes other addresses to a peer than "+string(resource.OverlayConfig)+" lists")
	delete(f.system.peers, "b")
	f.differs(overlay, prefix+" has other peers than "+string(resource.OverlayConfig)+" lists")
	imagetest.Check(f.try(overlay, plan.Step{}))
	f.called("daemon-reload restart")
}

func TestRulesThatTheKernelRefusesAreNotLeftForTheNextBoot(t *testing.T) {
	f := withUnit(t, "inactive", "static")
	good := declare(resource.FilterID, &resource.Filter{Rules: "good"})
	f.apply(good)
	f.called("load stop daemon-reload start")
	f.system.failing = "load"
	f.fails(f.try(declare(resource.FilterID, &resource.Filter{Rules: "bad"}), plan.Step{}), "load failed")
	f.holds(string(resource.FilterPath), "good")

	f.system.table = "edited"
	f.differs(good, "the table inet outfit was changed after it was loaded")
	f.system.table = ""
	f.differs(good, "the table inet outfit is not loaded")
	f.remove(good)
	f.called("stop stop daemon-reload delete")
	f.holds("/etc", absent)
}
