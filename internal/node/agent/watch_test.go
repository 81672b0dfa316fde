package agent

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func (s site) nameOf(id string) string { return machine.Root(s.root).ContainerName(id) }

func withReady(r resource.Resource, script string) resource.Resource {
	r.Ready = &resource.Check{Command: enginetest.Shell(script)}
	return r
}

// watchedApply applies resources with a short watch, and reverts them if that fails. It calls onNote with each of the agent's notes.
func (s site) watchedApply(timing protocol.Timing, onNote func(string), resources ...resource.Resource) error {
	s.Helper()
	n, requests, back := s.with(resources...).stage(s.T, s.root)
	defer n.close()
	n.timing.Watch = timing.Watch
	n.timing.Startup = timing.Startup
	n.emit = func(event protocol.Event) { onNote(event.Note) }
	for _, request := range requests {
		if _, err := n.handle(s.Context(), request); err != nil {
			n.timing.Watch = time.Millisecond
			n.emit = func(protocol.Event) {}
			s.requireWhole(imagetest.Must(n.handle(s.Context(), back)).Reversion)
			return err
		}
	}
	return nil
}

// once returns a function that acts on the first note with a prefix.
func once(prefix string, act func()) func(string) {
	done := false
	return func(note string) {
		if !done && strings.HasPrefix(note, prefix) {
			done = true
			act()
		}
	}
}

func (s site) requireError(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			s.Fatalf("got %v, want %q", err, part)
		}
	}
}

// endless is a watch that only an exit ends before the test's own timeout.
var endless = protocol.Timing{Watch: time.Hour}

func TestAContainerThatExitsWhileItIsWatchedFailsTheApplyAndIsReverted(t *testing.T) {
	for _, ready := range []string{"", "exit 0"} {
		s := newSite(t)
		first := s.container("m.a", serves, 1)
		s.apply(first)
		next := s.container("m.a", "echo last words; sleep 998", 2)
		if ready != "" {
			next = withReady(next, ready)
		}
		crash := once("watching m.a", func() { s.engine.Crash(s.nameOf("m.a"), time.Now()) })
		s.requireError(s.watchedApply(endless, crash, next), "container m.a: it didn't stay up: it exited", "| last words")
		s.requireRunning("m.a:1")
		s.requireSettled(first)
	}
}

func TestANodesContainersShareOneWatchAndNoChangeCostsNone(t *testing.T) {
	s := newSite(t)
	var ten []resource.Resource
	for i := range 10 {
		ten = append(ten, s.container(fmt.Sprintf("m%d.a", i), serves))
	}
	file := resource.Resource{ID: "m9.file", Body: &resource.File{Path: "/file", Mode: 0o644}}
	for i, c := range []struct {
		resources []resource.Resource
		watches   int
	}{{ten, 1}, {ten, 0}, {append(ten, file), 0}} {
		watches := 0
		count := func(note string) { watches += strings.Count(note, "watching") }
		imagetest.Check(s.watchedApply(protocol.Timing{Watch: 200 * time.Millisecond}, count, c.resources...))
		if watches != c.watches {
			t.Errorf("apply %d took %d watches", i+1, watches)
		}
	}
}

func TestACheckThatStopsPassingDuringTheWatchFailsTheApply(t *testing.T) {
	s := newSite(t)
	replaceQuietly := once("watching m.a", func() {
		spec := s.engine.Spec(s.nameOf("m.a"))
		spec.Command = enginetest.Shell(serves)
		imagetest.Check(s.engine.Remove(t.Context(), spec.Name))
		imagetest.Check(s.engine.Create(t.Context(), spec))
		imagetest.Check(s.engine.Start(t.Context(), spec.Name))
	})
	passesAtFirst := withReady(s.container("m.a", "touch /well; "+serves), "test -e /well")
	err := s.watchedApply(protocol.Timing{Watch: 200 * time.Millisecond}, replaceQuietly, passesAtFirst)
	s.requireError(err, "container m.a: it didn't stay up: its check fails")
}

// The modules' timeout is a minute, and its error would say so.
func TestADeadContainerEndsEveryWaitAtOnce(t *testing.T) {
	thresholds := resource.Thresholds{Interval: 1, Timeout: resource.Duration(time.Minute), SuccessThreshold: 1, FailureThreshold: 1}
	never := resource.Probe{Check: resource.Check{Command: enginetest.Shell("exit 1")}, Container: "m.a", Thresholds: thresholds}
	for name, waiting := range map[string]func(site) resource.Resource{
		"the readiness probe": func(site) resource.Resource {
			return resource.Resource{ID: "m.probe:readiness", Body: &resource.Readiness{Probe: never}}
		},
		"another container's check": func(s site) resource.Resource { return withReady(s.container("m.b", serves), "exit 1") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			crash := once("created container m.a", func() { s.engine.Crash(s.nameOf("m.a"), time.Now()) })
			err := s.watchedApply(endless, crash, s.container("m.a", "echo last words; "+serves), waiting(s))
			s.requireError(err, "container m.a: it didn't stay up", "| last words")
		})
	}
	s := newSite(t)
	s.fail(s.with(withReady(s.container("m.a", crashes), "exit 1")), "it is restarting (exit status 1)\n  | out of memory", false)
	// The stand-in restarts it at each look: one for the step's own, one for its probe, and this one.
	if looks := imagetest.Must(s.engine.Inspect(t.Context(), s.nameOf("m.a"))).Restarts; looks > 3 {
		t.Errorf("it was looked at %d times", looks)
	}
}

func TestAContainerMayExitWhileOneWithNoCheckIsStarting(t *testing.T) {
	timing := protocol.Timing{Watch: 200 * time.Millisecond, Startup: time.Hour}
	for _, dbHasCheck := range []bool{false, true} {
		s := newSite(t)
		db := s.container("m.db", serves)
		if dbHasCheck {
			db = withReady(db, "exit 0")
		}
		crash := once("created container m.app", func() { s.engine.Crash(s.nameOf("m.app"), time.Now()) })
		err := s.watchedApply(timing, crash, db, s.container("m.app", serves))
		if dbHasCheck {
			s.requireError(err, "container m.app: it didn't stay up")
			continue
		}
		imagetest.Check(err)
		if failing := s.failing(); len(failing) > 0 {
			t.Errorf("once it has been seen to stay up: %v", failing)
		}
		s.requireSettled(db, s.container("m.app", serves))
	}
}

func (s site) failing() map[resource.Key]string {
	return imagetest.Must(s.connect(s.root).status(s.Context())).Failing
}

func TestOnlyRecentRestartsAreUnhealthy(t *testing.T) {
	for _, c := range []struct {
		restarts  int
		ago       time.Duration
		unhealthy bool
	}{
		{0, 0, false},
		{1, 2 * time.Second, true},
		{1, 90 * time.Second, false},
		{3, 2 * time.Minute, true},
		{500, 6 * time.Minute, false},
		{1, 7 * 24 * time.Hour, false},
	} {
		s := newSite(t)
		app := s.container("m.a", serves)
		s.apply(app)
		for range c.restarts {
			s.engine.Crash(s.nameOf("m.a"), time.Now().Add(-c.ago))
		}
		_, begin := s.with(app).plan(t.Context(), s.connect(s.root))
		repairs := slices.ContainsFunc(begin.Steps, func(step plan.Step) bool { return step.Action == plan.Repair })
		if unhealthy := strings.Contains(s.failing()[app.Key()], "exited lately"); unhealthy != c.unhealthy || repairs != c.unhealthy {
			t.Errorf("%+v: got %v and the steps %+v", c, s.failing(), begin.Steps)
		}
	}
}

func TestAnApplyWatchesAContainerThatWasRestartedAndDoesNotRestartItAgain(t *testing.T) {
	s := newSite(t)
	app := s.container("m.a", serves)
	s.apply(app)
	s.engine.Crash(s.nameOf("m.a"), time.Now())
	s.engine.Before = func(verb, _ string) error { return fmt.Errorf("the engine was told to %s", verb) }
	s.apply(app)
	s.requireSettled(app)
	s.engine.Crash(s.nameOf("m.a"), time.Now())
	if s.failing()[app.Key()] == "" {
		t.Error("a further restart doesn't show")
	}
}

func TestTheImagesHealthCheckStandsInForReady(t *testing.T) {
	s := newSite(t)
	s.manifest = s.layout.WithHealthcheck(s.manifest, `{"Test": ["CMD-SHELL", "test -e /well"], "Interval": 1000000, "Retries": 1}`)
	ill := s.container("m.a", serves)
	s.requireWhole(s.fail(s.with(ill), "its image's health check, which a `ready` would replace, fails: exit status 1", true))
	s.apply(withReady(ill, "exit 0"))
	turnedOff := ill
	turnedOff.Ready = &resource.Check{}
	s.apply(turnedOff)
	if failing := s.failing(); len(failing) > 0 {
		t.Errorf("with the check turned off: %v", failing)
	}

	s.apply(s.container("m.a", "touch /well; "+serves))
	spec := s.engine.Spec(s.nameOf("m.a"))
	spec.Command = enginetest.Shell(serves)
	imagetest.Check(s.engine.Remove(t.Context(), spec.Name))
	imagetest.Check(s.engine.Create(t.Context(), spec))
	imagetest.Check(s.engine.Start(t.Context(), spec.Name))
	if got := s.failing()[ill.Key()]; !strings.Contains(got, "its image's health check") {
		t.Errorf("status says %q", got)
	}
}

// countingEngine counts the commands that are run in each container, and fails the first few.
type countingEngine struct {
	*enginetest.Fake
	commands chan string
	failures int
}

func (e countingEngine) Exec(ctx context.Context, name string, command engine.Command, output io.Writer) error {
	e.commands <- name
	if len(e.commands) <= e.failures {
		return io.EOF
	}
	return e.Fake.Exec(ctx, name, command, output)
}

func (s site) connectCounting(failures int) (*node, chan string) {
	counting := countingEngine{Fake: s.engine, commands: make(chan string, 1000), failures: failures}
	connect := func(context.Context, string) (engine.Engine, error) { return counting, nil }
	return newNode(s.root, connect, protocol.Timing{Probe: time.Millisecond}, func(protocol.Event) {}), counting.commands
}

func TestAnImagesCheckMayFailThroughoutItsStartPeriodAndIsNotWaitedForAnInterval(t *testing.T) {
	s := newSite(t)
	s.manifest = s.layout.WithHealthcheck(s.manifest, `{"Test": ["CMD", "exit", "0"], "Interval": 1, "Retries": 1, "StartPeriod": 3600000000000}`)
	app := s.container("m.a", serves)
	s.apply(app)
	n, commands := s.connectCounting(50)
	imagetest.Check(n.readRecord())
	if _, err := newWork(n, protocol.Begin{}).awaitReady(t.Context(), app); err != nil || len(commands) != 51 {
		t.Errorf("got %v after %d tries", err, len(commands))
	}
}

func TestStatusDoesNotProbeWhatItKnowsIsStopped(t *testing.T) {
	s := newSite(t)
	check := func(module string) resource.Resource {
		thresholds := resource.Thresholds{Interval: 1, Timeout: resource.Duration(time.Minute), Retries: 3, SuccessThreshold: 1, FailureThreshold: 3}
		probe := &resource.Probe{Check: resource.Check{Command: enginetest.Shell("exit 0")}, Container: module + ".a", Thresholds: thresholds}
		return resource.Resource{ID: module + ".probe:health-1", Body: probe}
	}
	s.apply(withReady(s.container("db.a", serves), "exit 0"), check("db"), s.container("web.a", serves), check("web"))
	imagetest.Check(s.engine.Stop(t.Context(), s.nameOf("db.a")))
	n, commands := s.connectCounting(1000)
	failing := imagetest.Must(n.status(t.Context())).Failing
	if len(commands) != 1 || <-commands != s.nameOf("web.a") || len(failing) != 2 {
		t.Errorf("%d further commands found %v", len(commands), failing)
	}
}
