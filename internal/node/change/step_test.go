package change

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func newNode(t *testing.T) (*Node, *enginetest.Fake) {
	fake := enginetest.NewFake(engine.Docker)
	n := NewNode(Options{Root: machine.Root(t.TempDir()), Connect: fake.Connect})
	imagetest.Check(n.Lock("r1"))
	t.Cleanup(n.Close)
	imagetest.Check(n.Write(journal.Change{Release: &journal.Release{Release: resource.Release{ID: "r1"}}}))
	return n, fake
}

func start(n *Node, id string, body resource.Body, due ...resource.Key) *Step {
	return imagetest.Must(n.StartApply(Scope{}, resource.Resource{ID: id, Body: body}, 0, due))
}

// onDisk is what the next agent would find if this one were killed now.
func onDisk(n *Node) journal.Record { return imagetest.Must(journal.Read(n.Folder)) }

func requireError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAStepAndItsFollowersArePendingUntilEachFinishes(t *testing.T) {
	n, _ := newNode(t)
	imagetest.Check(start(n, "m.reload", &resource.Run{}).Finish())
	step := start(n, "m.conf", &resource.File{Path: "/conf"}, "run:m.reload", "run:m.unknown")
	if entries := onDisk(n).Entries; len(entries) != 2 || !entries["file:/conf"].Pending || entries["file:/conf"].Due {
		t.Errorf("once begun: %+v", entries)
	}
	imagetest.Check(step.Finish())
	if entries := onDisk(n).Entries; entries["file:/conf"].Pending || !entries["run:m.reload"].Due {
		t.Errorf("once finished: %+v", entries)
	}
}

func TestNoPathChangesIfItsClaimCannotBeJournalled(t *testing.T) {
	odd := resource.Mode(0o713)
	for name, act := range map[string]func(*Step) error{
		"a file": func(s *Step) error {
			return s.WriteFile("/dir/old", strings.NewReader("new"), 0o644, machine.Unchanged)
		},
		"a link":          func(s *Step) error { return s.WriteLink("/dir/old", "x") },
		"a folder":        func(s *Step) error { return s.MakeFolder("/dir/new", 0o755, machine.Unchanged) },
		"a folder's mode": func(s *Step) error { return s.SetFolder(&odd, machine.Unchanged) },
		"a tree": func(s *Step) error {
			return s.Place(map[resource.Path]machine.Placed{"/dir/new": {Kind: machine.Folder}})
		},
		"a new hosts file": func(s *Step) error { return s.SetNodeHosts("10.0.0.1 a.internal\n") },
	} {
		n, _ := newNode(t)
		imagetest.WriteFile(n.Host.Real("/dir/old"), []byte("old"))
		step := start(n, "m.dir", &resource.Directory{Path: "/dir"})
		imagetest.Check(n.Ledger.Close())
		requireError(t, act(step), os.ErrClosed.Error())
		content, _ := os.ReadFile(n.Host.Real("/dir/old")) // it differs if this fails
		top := imagetest.Must(n.Host.List(""))
		if string(content) != "old" || len(top) != 2 || len(imagetest.Must(n.Host.List("/dir"))) != 1 || imagetest.Must(n.Lstat("/dir")).Mode == odd {
			t.Errorf("%s changed the node", name)
		}
	}
}

func runContainer(t *testing.T, n *Node, fake *enginetest.Fake, id, name string) *Step {
	imagetest.Check(fake.LoadImage(t.Context(), "image", oci.Runnable{}, n.Blobs))
	imagetest.Check(n.Write(journal.Change{Images: map[digest.Digest]*journal.Image{image.Digest: {}}}))
	step := start(n, id, &resource.Container{Image: image})
	spec := engine.Spec{Name: name, ImageTag: "image"}
	spec.Command = enginetest.Shell("sleep 999")
	imagetest.Check(step.CreateContainer(t.Context(), spec))
	imagetest.Check(step.StartContainer(t.Context(), name))
	return step
}

var image = resource.Image{Name: "m/i", Digest: digest.FromString("")}

func TestAnotherResourcesContainerIsJournalledBeforeItIsTouched(t *testing.T) {
	for verb, act := range map[string]func(*Step, context.Context, string) error{
		"start":  (*Step).StartContainer,
		"stop":   (*Step).StopContainer,
		"remove": (*Step).RemoveContainer,
	} {
		n, fake := newNode(t)
		imagetest.Check(runContainer(t, n, fake, "m.b", "b").Finish())
		step := runContainer(t, n, fake, "m.a", "a")
		var seen journal.Entry
		fake.Before = func(string, string) error {
			seen = *onDisk(n).Entries["container:m.b"]
			return nil
		}
		imagetest.Check(act(step, t.Context(), "b"))
		if !seen.Pending || seen.DisplacedBy != "r1" {
			t.Errorf("at %s, the journal had %+v", verb, seen)
		}
	}
}

func TestAContainerThatNoResourceOwnsIsRefused(t *testing.T) {
	n, fake := newNode(t)
	step := runContainer(t, n, fake, "m.a", "a")
	imagetest.Check(fake.Create(t.Context(), engine.Spec{Name: "theirs", ImageTag: "image"}))
	requireError(t, step.RemoveContainer(t.Context(), "theirs"), "a container that Outfit didn't make")
	if !imagetest.Must(fake.Inspect(t.Context(), "theirs")).Exists {
		t.Error("it was removed")
	}
}

// stubPrograms puts a systemctl and an nft on the search path. Each call that changes something
// copies the journal to the file /called.
func stubPrograms(t *testing.T) {
	const script = "#!/bin/sh\ncase $1 in show | --stateless) echo ActiveState=active ;; *) cp var/lib/outfit/journal called ;; esac\n"
	folder := t.TempDir()
	for _, name := range []string{"systemctl", "nft"} {
		imagetest.Check(os.WriteFile(filepath.Join(folder, name), []byte(script), 0o700)) //nolint:gosec // it is a program
	}
	t.Setenv("PATH", folder)
}

func TestAUnitIsJournalledAsItWasBeforeItIsChanged(t *testing.T) {
	stubPrograms(t)
	n, _ := newNode(t)
	step := start(n, "m.app", &resource.Service{Name: "app.service"})
	requireError(t, step.Systemctl(t.Context(), "stop", "other.service"), "doesn't belong to m.app")
	requireError(t, step.WantAtBoot(t.Context(), "other.service"), "doesn't belong to m.app")
	requireError(t, step.DeleteFilter(t.Context()), "doesn't belong to m.app")
	if _, err := os.Stat(n.Host.Real("/called")); err == nil {
		t.Fatal("a refused change was made")
	}
	imagetest.Check(step.Systemctl(t.Context(), "stop", "app.service"))
	if seen := imagetest.Must(os.ReadFile(n.Host.Real("/called"))); !bytes.Contains(seen, []byte(`"unit":{"enabled":false,"active":true}`)) {
		t.Errorf("the journal had %s", seen)
	}
}

func TestTheEngineThatHasTheNodesContainersIsRequired(t *testing.T) {
	n, _ := newNode(t)
	imagetest.Check(n.Write(journal.Change{Engine: engine.Podman}))
	imagetest.Must(n.Engine(t.Context()))
	start(n, "m.a", &resource.Container{Image: image})
	n.DisconnectEngine()
	_, err := n.Engine(t.Context())
	requireError(t, err, "containers are on podman")
}

func TestAnEngineThatIsDownIsAskedOnceUnlessTheCallerGaveUp(t *testing.T) {
	n, _ := newNode(t)
	tries := 0
	n.options.Connect = func(context.Context, string) (engine.Engine, error) {
		tries++
		return nil, errors.New("no answer")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{ended, t.Context(), t.Context()} {
		_, err := n.Engine(ctx)
		requireError(t, err, "no answer")
	}
	if tries != 2 {
		t.Errorf("it was asked %d times", tries)
	}
}
