package handlers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var web = resource.Socket{Number: 80, Protocol: resource.TCP}

func TestWhatTheFilterGuardsFollowsItsDefinition(t *testing.T) {
	f := withUnit(t, "inactive", "static")
	const dropIn = "/etc/systemd/system/app.service.d/outfit-filter.conf"
	guarded := resource.Guarded{Containers: []string{"m.db"}, Units: []resource.UnitName{"app.service"}, MachinePorts: []resource.Socket{web}}
	guarding := declare(resource.FilterID, &resource.Filter{Rules: "rules\n", Guarded: guarded})
	f.apply(guarding)
	f.holds(dropIn, unitGuardText)

	guard := "/var/lib/outfit/guards/" + f.node.Root().ContainerName("m.db")
	imagetest.Must(os.Stat(f.real(guard)))
	imagetest.Check(os.Remove(f.real(string(machine.FilterLoadedPath))))
	f.system.hasMachineAddress = false
	if _, err := os.Stat(f.real(guard)); err == nil {
		t.Error("the container could start after a boot without the filter")
	}
	f.differs(guarding, "what it guards can't start, since /run/outfit-filter is missing", "the machine lacks the address 169.254.213.1")
	f.apply(guarding)

	f.apply(declare(resource.FilterID, &resource.Filter{Rules: "rules\n"}))
	f.holds(dropIn, absent)
	f.holds(guard, absent)
}

func TestTheMachinesOwnRulesLoadTheFilterWhoeverWritesThem(t *testing.T) {
	const path = string(machine.NftablesConfig)
	for _, original := range []string{"flush ruleset\n", "flush ruleset\ntable inet filter {\n}"} {
		f := newFixture(t)
		includes := func(want int) {
			t.Helper()
			if text := string(imagetest.Must(os.ReadFile(f.real(path)))); strings.Count(text, "\ninclude ") != want {
				t.Errorf("the file has %q", text)
			}
		}
		filter := declare(resource.FilterID, &resource.Filter{Rules: "rules"})
		f.apply(filter)
		f.write(path, original)
		f.differs(filter, "loading /etc/nftables.conf would delete the table")
		f.apply(filter)
		includes(1)
		for content, want := range map[string]int{"flush ruleset # ours": 1, "# flush ruleset\n": 0} {
			own := declare("m.rules", &resource.File{Path: machine.NftablesConfig, Content: content, Mode: 0o644})
			f.apply(own)
			includes(want)
			f.differs(filter)
			f.remove(own)
			includes(1)
		}
		f.remove(filter)
		f.holds(path, original)
	}
}

func TestAPortForTheMachineIsPublishedOnItsOwnAddressesOnceTheContainerIsReplaced(t *testing.T) {
	f := newFixtureOn(t, engine.Podman)
	open := resource.Container{Image: f.image(v1.ImageConfig{}, "a=1"), Command: enginetest.Shell("sleep 999")}
	open.Ports = []resource.Port{{Machine: 80, Container: 80, Protocol: resource.TCP}}
	closed := open
	closed.MachinePorts = []resource.Socket{web}
	name := f.node.Root().ContainerName("m.web")
	publishes := func(body resource.Container, want string) {
		t.Helper()
		f.apply(declare("m.web", &body))
		if got := fmt.Sprint(f.engine.Spec(name).Ports); got != want {
			t.Errorf("it publishes %s, want %s", got, want)
		}
	}
	publishes(open, "[80:80]")
	publishes(closed, "[127.0.0.1:80:80 169.254.213.1:80:80]")
	publishes(open, "[80:80]")

	delete(f.engine.Spec(name).OwnLabels, machine.MachinePortsLabel) // as Outfit 0.1.0 made it
	f.differs(declare("m.web", &closed))
	publishes(closed, "[80:80]")
	closed.User = "nobody"
	publishes(closed, "[127.0.0.1:80:80 169.254.213.1:80:80]")
}

func TestTheFilterHasACopyThatCannotBeFlushed(t *testing.T) {
	f := withUnit(t, "inactive", "static")
	filter := declare(resource.FilterID, &resource.Filter{Rules: "table inet outfit\ndelete table inet outfit\ntable inet outfit {\n\trules\n}\n"})
	f.apply(filter)
	f.holds(string(heldPath), "# Written by Outfit.\ntable inet outfit_held {\n\tflags owner\n\trules\n}\ninclude \"/etc/outfit/held-*.nft\"\n")
	f.system.unit.State = "inactive"
	f.differs(filter, "a flush would open its ports, since outfit-filter-held.service is not running")

	t.Log("a kernel that can't hold one gets a warning, and no drift or failing boot")
	f.system.failing = "start"
	f.apply(filter)
	f.holds(string(heldLink), absent)
	if len(f.warnings) != 1 || !strings.Contains(f.warnings[0], "Linux 5.12") {
		t.Errorf("the warnings are %q", f.warnings)
	}
}

func TestAContainerWithNoGuardIsHeldBackByItsHostsFile(t *testing.T) {
	f := withUnit(t, "inactive", "static")
	name := f.node.Root().ContainerName("m.db")
	mounted := "/var/lib/outfit/hosts/" + name
	f.write(mounted, "192.0.2.1 a\n")
	file := imagetest.Must(os.Stat(f.real(mounted)))
	guarding := declare(resource.FilterID, &resource.Filter{Rules: "rules\n", Guarded: resource.Guarded{Containers: []string{"m.db"}}})
	for range 2 {
		f.apply(guarding)
		if !os.SameFile(file, imagetest.Must(os.Stat(f.real(mounted)))) {
			t.Error("the running container has lost its file")
		}
		imagetest.Check(os.Remove(f.real(string(machine.FilterLoadedPath))))
		if _, err := os.Stat(f.real(mounted)); err == nil {
			t.Error("the container could start after a boot without the filter")
		}
		if hosts := imagetest.Must(f.node.ContainerHosts(name)); hosts.Rest != "192.0.2.1 a\n" {
			t.Errorf("Outfit reads %+v", hosts)
		}
		f.remove(guarding)
		if !os.SameFile(file, imagetest.Must(os.Lstat(f.real(mounted)))) {
			t.Error("the file isn't back")
		}
	}
}
