package agent

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	serves  = "sleep 999"
	crashes = "echo out of memory; exit 1"
)

// site is a node with an engine.
type site struct {
	*testing.T
	root string
	release
}

func newSite(t *testing.T) site {
	r := release{layout: imagetest.Layout(t.TempDir()), engine: enginetest.NewFake(engine.Docker)}
	r.manifest = r.layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("old/a=old", "old/b=old", "new/a=new")))
	return site{t, t.TempDir(), r}
}

func (s site) image() resource.Image { return resource.Image{Name: "m/i", Digest: s.manifest.Digest} }

func (s site) container(id, script string, ports ...uint16) resource.Resource {
	body := &resource.Container{Image: s.image(), Command: enginetest.Shell(script)}
	for _, port := range ports {
		body.Ports = append(body.Ports, resource.Port{Machine: port, Container: 80, Protocol: resource.TCP})
	}
	return resource.Resource{ID: id, Body: body}
}

func (s site) with(resources ...resource.Resource) release {
	s.resources = resources
	return s.release
}

func (s site) apply(resources ...resource.Resource) {
	s.with(resources...).applyUntil(s.T, s.root, never)
}

// fail applies a release that must fail with a message. It then reverts the release, or else leaves it as stopped.
func (s site) fail(r release, message string, revert bool) *resource.Reversion {
	s.Helper()
	n, forward, back := r.stage(s.T, s.root)
	defer n.close()
	_, err := n.handle(s.Context(), forward[0])
	if err == nil {
		_, err = n.handle(s.Context(), forward[1])
	}
	if !strings.Contains(fmt.Sprint(err), message) {
		s.Fatalf("got %v, want %q", err, message)
	}
	if !revert {
		back = protocol.Request{Confirm: &resource.Release{ID: back.Revert.Release, Stage: resource.Stopped}}
	}
	return imagetest.Must(n.handle(s.Context(), back)).Reversion
}

// requireRunning takes the running containers as "ID:PORT", in order.
func (s site) requireRunning(want ...string) {
	s.Helper()
	var got []string
	for _, c := range imagetest.Must(s.engine.Running(s.Context())) {
		described := c.Labels[machine.ResourceLabel]
		for _, port := range s.engine.Spec(c.Name).Ports {
			described += ":" + port.Outside().String()
		}
		got = append(got, described)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.Fatalf("running: %v, want %v", got, want)
	}
}

func (s site) requireSettled(resources ...resource.Resource) {
	s.Helper()
	if _, begin := s.with(resources...).plan(s.Context(), s.connect(s.root)); len(begin.Steps) > 0 {
		s.Fatalf("still to do: %+v", begin.Steps)
	}
}

func (s site) requireWhole(reversion *resource.Reversion) {
	s.Helper()
	if !reversion.Whole() {
		s.Fatalf("got %+v", reversion)
	}
}

func TestARevertRestartsTheContainersThatGaveUpTheirPorts(t *testing.T) {
	for name, next := range map[string]func(site) []resource.Resource{
		"two swap ports": func(s site) []resource.Resource {
			return []resource.Resource{s.container("m.a", crashes, 2), s.container("m.b", serves, 1), s.container("n.c", serves, 3)}
		},
		"one takes the ports of two, in two modules": func(s site) []resource.Resource {
			return []resource.Resource{s.container("m.a", crashes, 2, 3), s.container("m.b", serves, 4), s.container("n.c", serves, 5)}
		},
		"three rotate, and the second crashes": func(s site) []resource.Resource {
			return []resource.Resource{s.container("m.a", serves, 2), s.container("m.b", crashes, 3), s.container("n.c", serves, 1)}
		},
		"a new one takes a port": func(s site) []resource.Resource {
			return []resource.Resource{
				s.container("m.a", serves, 1), s.container("m.new", crashes, 2),
				s.container("m.b", serves, 4), s.container("n.c", serves, 3),
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			first := []resource.Resource{s.container("m.a", serves, 1), s.container("m.b", serves, 2), s.container("n.c", serves, 3)}
			s.apply(first...)
			s.requireWhole(s.fail(s.with(next(s)...), "out of memory", true))
			s.requireRunning("m.a:1", "m.b:2", "n.c:3")
			s.requireSettled(first...)
		})
	}
}

func TestASwapOfPortsThatIsKilledAtAnyPointIsRevertedOrFinished(t *testing.T) {
	t.Parallel()
	for _, revert := range []bool{true, false} {
		for checkpoint, finished := 1, false; !finished; checkpoint++ {
			s := newSite(t)
			s.apply(s.container("m.a", serves, 1), s.container("m.b", serves, 2))
			swapped := s.with(s.container("m.a", serves, 2), s.container("m.b", serves, 1))
			n, forward, back := swapped.stage(t, s.root)
			finished = killedAt(t, n, checkpoint, forward[:2]...)
			if revert {
				killedAt(t, s.connect(s.root), never, back)
				s.requireRunning("m.a:1", "m.b:2")
			} else {
				swapped.applyUntil(t, s.root, never)
				s.requireRunning("m.a:2", "m.b:1")
			}
		}
	}
}

func TestAContainerThatWasPendingBeforeTheReleaseIsStillRestarted(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("m.a", serves, 1), s.container("m.b", serves, 2))
	updated := s.container("m.b", "sleep 998", 2)
	s.engine.Before = func(verb, _ string) error {
		if verb == "stop" {
			return errors.New("the engine hangs")
		}
		return nil
	}
	s.fail(s.with(s.container("m.a", serves, 1), updated), "the engine hangs", false)
	s.engine.Before = nil
	s.requireWhole(s.fail(s.with(s.container("m.a", crashes, 2), s.container("m.b", serves, 1)), "out of memory", true))
	s.requireRunning("m.a:1", "m.b:2")
}

func TestARevertSaysWhenAModuleThatStaysKeepsAnothersPort(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("db.a", serves, 1), s.container("m.b", serves, 2))
	next := s.with(s.container("db.a", serves, 2), s.container("m.b", crashes, 1))
	next.irreversible = "db"
	reversion := s.fail(next, "out of memory", true)
	if want := []string{"container m.b: db.a keeps a port that it needs"}; !slices.Equal(reversion.Failed, want) {
		t.Errorf("got %+v", reversion)
	}
	s.requireRunning("db.a:2")
}

func TestARevertRestoresAFileThatAnotherResourceTookFromATree(t *testing.T) {
	s := newSite(t)
	tree := func(src string) resource.Resource {
		return resource.Resource{ID: "m.tree", Body: &resource.Extract{Image: s.image(), Src: src, Path: "/opt"}}
	}
	for _, taker := range []resource.Body{
		&resource.File{Path: "/opt/b", Content: "taken", Mode: 0o644},
		&resource.Link{Path: "/opt/b", Target: "a"},
		&resource.Extract{Image: s.image(), Src: "/new/a", Path: "/opt/b"},
	} {
		s.apply(tree("/old"))
		want := listing(s.root)
		next := s.with(resource.Resource{ID: "m.taker", Body: taker}, s.container("m.app", crashes), tree("/new"))
		s.requireWhole(s.fail(next, "out of memory", true))
		if diff := cmp.Diff(want, listing(s.root)); diff != "" {
			t.Errorf("%s: %s", taker.Type(), diff)
		}
		s.requireSettled(tree("/old"))
	}
}

func TestAnUpdateIsRevertedWhicheverCallToTheEngineFails(t *testing.T) {
	for _, failing := range []string{"stop", "remove", "create", "start"} {
		s := newSite(t)
		first := []resource.Resource{s.container("m.a", serves, 1), s.container("m.b", serves, 2)}
		s.apply(first...)
		s.engine.Before = func(verb, name string) error {
			if verb != failing || !strings.HasSuffix(name, "_a") {
				return nil
			}
			s.engine.Before = nil
			return errors.New("refused")
		}
		s.requireWhole(s.fail(s.with(s.container("m.a", serves, 2), s.container("m.b", serves, 1)), "container m.a: refused", true))
		s.requireRunning("m.a:1", "m.b:2")
		s.requireSettled(first...)
	}
}

func TestWhatFailsBeforeAStepStopsNoContainer(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("m.a", serves, 1))
	s.engine.Before = func(verb, _ string) error {
		if verb != "load" {
			t.Errorf("the engine was told to %s", verb)
		}
		return errors.New("no space left")
	}
	mounting := s.container("m.a", serves, 1)
	mounting.Body.(*resource.Container).Volumes = []resource.Volume{{Source: "/mnt/disk", Target: "/disk"}}
	s.requireWhole(s.fail(s.with(mounting), "its mount /mnt/disk is missing", true))

	s.manifest = s.layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar("v=2")))
	s.requireWhole(s.fail(s.with(s.container("m.a", serves, 1)), "no space left", true))
	s.requireRunning("m.a:1")
}

func TestARevertGoesOnPastAContainerThatItCannotRestore(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("m.a", serves, 1), s.container("m.b", serves, 2))
	s.engine.Before = func(verb, name string) error {
		if verb == "create" && strings.HasSuffix(name, "_a") {
			return errors.New("refused")
		}
		return nil
	}
	reversion := s.fail(s.with(s.container("m.a", serves, 2), s.container("m.b", serves, 1)), "refused", true)
	if !slices.Equal(reversion.Failed, []string{"container m.a: refused"}) {
		t.Errorf("got %+v", reversion)
	}
	s.requireRunning("m.b:2")
}

func TestStatusRunsChecksAndARemovalLeavesNothingInTheEngine(t *testing.T) {
	s := newSite(t)
	s.apply(s.container("m.a", serves), s.container("m.b", serves))
	checked := s.container("m.a", serves)
	checked.Ready = &resource.Check{Command: enginetest.Shell("exit 0")}
	s.apply(checked, s.container("m.b", serves))
	imagetest.Check(s.engine.Stop(t.Context(), machine.Root(s.root).ContainerName("m.b")))
	report := imagetest.Must(s.connect(s.root).status(t.Context()))
	if diff := cmp.Diff(map[resource.Key]string{"container:m.b": "it is stopped (exit status 137)"}, report.Failing); diff != "" {
		t.Error(diff)
	}
	s.apply()
	if left := s.engine.Contents(); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
