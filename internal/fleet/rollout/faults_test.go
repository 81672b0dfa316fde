package rollout

import (
	"errors"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/fleettest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestARepairWhoseImageCannotBeLoadedStandsInNoFixsWay(t *testing.T) {
	f := newFarm(t, "a=srv,plain")
	f.apply()
	spec := f.Engine.Spec(f.nameOf("a", "srv.main"))
	imagetest.Check(f.Engine.Remove(t.Context(), spec.Name))
	imagetest.Check(f.Engine.RemoveImage(t.Context(), spec.ImageTag))
	f.Engine.Before = func(verb, _ string) error {
		if verb == "load" {
			return errors.New("no room for it")
		}
		return nil
	}
	f.edition("two")
	result, err := f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "container srv.main: no room for it")
	f.requireFile("a/conf", "two")
	f.requireApplied(result.Release, "a")

	f.server("srv", "sleep 2", "")
	f.edition("three")
	_, err = f.applyWide()
	fleettest.RequireError(t, err, fault.Failed, "no resource was changed on any node")
	f.requireFile("a/conf", "two")
}

func TestAFixDoesNotWaitOutTheTimeoutOfWhatFailedBefore(t *testing.T) {
	const ready = ", ready: {command: test -e /well}}\n"
	for name, rest := range map[string]string{
		"a later step waits for it": ready + "  - {id: f, type: file, path: /f, content: f}",
		"a readiness probe":         "}\n  - {id: f, type: file, path: /f, content: f}\nreadiness_probe: {command: test -e /well, container: main}",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, "a=srv,plain")
			f.Module("srv", "images: {box: 'oci:../../layout:1'}\ntimeout: 3\ninstall:\n"+
				"  - {id: main, type: container, image: box, command: 'touch /well; sleep 1'"+rest)
			f.apply()
			spec := f.Engine.Spec(f.nameOf("a", "srv.main"))
			spec.Command = enginetest.Shell("sleep 1")
			imagetest.Check(f.Engine.Remove(t.Context(), spec.Name))
			imagetest.Check(f.Engine.Create(t.Context(), spec))
			imagetest.Check(f.Engine.Start(t.Context(), spec.Name))
			f.Remove("a/f")
			f.edition("two")
			_, err := f.applyWide()
			fleettest.RequireError(t, err, fault.Failed, "nothing was reverted")
			if strings.Contains(err.Error(), "the module's timeout") {
				t.Errorf("it waited: %v", err)
			}
			f.requireFile("a/conf", "two")
		})
	}
}

func TestTheLastWorkingCopyWaitsEvenIfItsNodeHasAnotherToMend(t *testing.T) {
	f := newFarm(t, "a=srv,api", "b=srv,api")
	f.server("api", "sleep 1", "")
	f.apply()
	f.Engine.Break(f.nameOf("a", "srv.main"))
	f.Engine.Break(f.nameOf("b", "api.main"))
	f.server("srv", "sleep 2", "")
	f.server("api", "sleep 2", "")
	f.requireOrder("[{api [[b] [a]]} {srv [[a] [b]]}]")
	f.Engine.Before = func(verb, name string) error {
		if verb == "stop" && name == f.nameOf("a", "api.main") {
			f.requireCommand("b", "api.main", "sleep 2")
		}
		if verb == "stop" && name == f.nameOf("b", "srv.main") {
			f.requireCommand("a", "srv.main", "sleep 2")
		}
		return nil
	}
	f.requireOutcomes(imagetest.Must(f.applyWide()), Applied, Applied)
}
