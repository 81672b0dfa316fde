package handlers

import (
	"io"
	"os"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (f *fixture) server(id string, options resource.ContainerOptions) resource.Resource {
	image := f.image(v1.ImageConfig{Volumes: map[string]struct{}{"/state": {}}}, "a=1")
	return declare(id, &resource.Container{Image: image, Command: enginetest.Shell("sleep 999"), ContainerOptions: options})
}

func (f *fixture) nameOf(id string) string { return f.node.Root().ContainerName(id) }

func (f *fixture) exec(id, script string) error {
	return f.engine.Exec(f.Context(), f.nameOf(id), engine.Command{Args: enginetest.Shell(script)}, io.Discard)
}

// engineCalls returns the changes that the engine is asked for during act.
func (f *fixture) engineCalls(act func()) string {
	var verbs []string
	f.engine.Before = func(verb, _ string) error {
		verbs = append(verbs, verb)
		return nil
	}
	act()
	f.engine.Before = nil
	return strings.Join(verbs, " ")
}

func TestAContainerIsReplacedOnlyWhenItsDefinitionChanges(t *testing.T) {
	f := newFixture(t)
	first := f.server("m.app", resource.ContainerOptions{})
	second := f.server("m.app", resource.ContainerOptions{User: "1000"})
	f.differs(first, "it is missing")
	f.apply(first)
	f.differs(second, "it was made from another definition")
	for _, c := range []struct {
		next    resource.Resource
		restart bool
		want    string
	}{
		{first, false, ""},
		{first, true, "stop start"},
		{second, false, "stop remove create start"},
	} {
		if got := f.engineCalls(func() { imagetest.Check(f.try(c.next, plan.Step{Restart: c.restart})) }); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestDataInVolumesOutlastsAnUpdateAndARemoval(t *testing.T) {
	f := newFixture(t)
	volumes := []resource.Volume{{Source: "data", Target: "/data"}}
	first := f.server("m.app", resource.ContainerOptions{Volumes: volumes})
	second := f.server("m.app", resource.ContainerOptions{Volumes: volumes, User: "1000"})
	f.apply(first)
	imagetest.Check(f.exec("m.app", "touch /data/row; touch /state/row"))
	f.apply(second)
	f.remove(second)
	f.apply(first)
	for _, p := range []string{"/data/row", "/state/row"} {
		if err := f.exec("m.app", "test -e "+p); err != nil {
			t.Errorf("%s: %v", p, err)
		}
	}
}

func TestAContainersDriftIsNamedAndRepaired(t *testing.T) {
	f := newFixture(t)
	f.write("/etc/conf", "1")
	app := f.server("m.app", resource.ContainerOptions{Volumes: []resource.Volume{{Source: "/etc/conf", Target: "/conf"}}})
	f.apply(app)

	imagetest.Check(os.Remove(f.real("/etc/conf")))
	f.write("/etc/conf", "2")
	f.differs(app, "its mount /etc/conf was deleted or replaced after it started")
	f.apply(app)

	imagetest.Check(f.engine.Stop(t.Context(), f.nameOf("m.app")))
	imagetest.Check(f.engine.RemoveNetwork(t.Context(), f.node.Root().NetworkName("m")))
	f.differs(app, "it is stopped (exit status 137)")
	f.apply(app)
}

func TestSomeoneElsesContainerIsLeftRunning(t *testing.T) {
	f := newFixture(t)
	app := f.server("m.app", resource.ContainerOptions{})
	image, _ := app.Image()
	theirs := engine.Spec{Name: f.nameOf("m.app"), ImageTag: f.node.Root().ImageTag(image)}
	theirs.Command = enginetest.Shell("sleep 999")
	imagetest.Check(f.engine.Create(t.Context(), theirs))
	imagetest.Check(f.engine.Start(t.Context(), theirs.Name))
	calls := f.engineCalls(func() {
		_, err := f.observe(app)
		f.fails(err, "a container that Outfit didn't make")
		f.fails(f.try(app, plan.Step{}), "a container that Outfit didn't make")
	})
	if calls != "" {
		t.Errorf("the engine was told to %s", calls)
	}
}

func TestAContainerThatCannotBeDescribedLeavesTheOldOneRunning(t *testing.T) {
	f := newFixture(t)
	f.apply(f.server("m.app", resource.ContainerOptions{}))
	badVolume := &resource.Container{Image: f.image(v1.ImageConfig{Volumes: map[string]struct{}{"/a:b": {}}}, "a=1")}
	f.fails(f.try(declare("m.app", badVolume), plan.Step{}), "can't be mounted")
	badValue := f.server("m.app", resource.ContainerOptions{Env: map[resource.EnvName]string{"KEY": "\x00"}})
	f.fails(f.try(badValue, plan.Step{}), "KEY would hold a NUL")
	if err := f.exec("m.app", "exit 0"); err != nil {
		t.Error(err)
	}
}

func TestAModulesNetworkGoesWithItsLastContainer(t *testing.T) {
	f := newFixture(t)
	a := f.server("m.a", resource.ContainerOptions{})
	b := f.server("m.b", resource.ContainerOptions{})
	f.apply(a)
	f.apply(b)
	if got := f.engineCalls(func() { f.remove(a) }); got != "stop remove" {
		t.Errorf("the first: %s", got)
	}
	if got := f.engineCalls(func() { f.remove(b) }); got != "stop remove remove network" || len(f.warnings) > 0 {
		t.Errorf("the last: %s, with the warnings %q", got, f.warnings)
	}
}

func TestPodmanHasABootUnitForAsLongAsItHasContainers(t *testing.T) {
	f := newFixtureOn(t, engine.Podman)
	f.system.systemd = true
	f.system.unit.Known = true
	app := f.server("m.app", resource.ContainerOptions{})
	imagetest.Check(f.try(app, plan.Step{}))
	f.called("enable start")
	f.holds(string(machine.BootUnit.UnitPath()), bootUnitText)
	f.differs(app, "it would not start at boot") // only systemd makes the link
	f.remove(app)
	f.called("stop disable daemon-reload")
	f.holds("/etc/systemd", absent)
}

func TestNewNamesReachAContainerWithoutARestart(t *testing.T) {
	f := newFixture(t)
	f.write("/etc/hosts", "127.0.0.1 localhost\n")
	first := declare(resource.NamesID, &resource.Names{Hosts: "127.0.0.1 a.internal\n", Direct: "a.internal"})
	second := declare(resource.NamesID, &resource.Names{Hosts: "127.0.0.1 a.internal\n10.0.0.2 b.internal\n", Direct: "a.internal"})
	f.scope.Declaration.Resources = []resource.Resource{first}
	f.apply(first)
	app := f.server("m.app", resource.ContainerOptions{})
	f.apply(app)
	f.differs(second, "the names in /etc/hosts differ", "the names in the container "+f.nameOf("m.app")+" differ")
	f.apply(second)
	f.differs(app)
	if got := imagetest.Must(f.node.ContainerHosts(f.nameOf("m.app"))).Block; got != "192.0.2.9 a.internal\n10.0.0.2 b.internal\n" {
		t.Errorf("the container has %q", got)
	}
	f.remove(second)
	f.holds("/etc/hosts", "127.0.0.1 localhost\n")
}
