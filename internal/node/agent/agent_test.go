package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/enginetest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// release is a declaration and the layout that holds its image.
type release struct {
	resources []resource.Resource
	layout    imagetest.Layout
	manifest  v1.Descriptor
	// engine is nil on a node that has none.
	engine *enginetest.Fake
	// irreversible is the module that has `revert: false`.
	irreversible string
	// timeout is each module's, if it isn't a minute.
	timeout time.Duration
	// kernel is set on a node that can redirect connections.
	kernel     *kernel
	hostsCache time.Duration
}

func newRelease(t *testing.T, content string, extra resource.Body, entries ...string) release {
	r := release{layout: imagetest.Layout(t.TempDir())}
	r.manifest = r.layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(entries...)))
	r.resources = []resource.Resource{
		{ID: "m.over", Body: &resource.File{Path: "/etc/was-here", Content: content, Mode: 0o600}},
		{ID: "m.folder", Body: &resource.Directory{Path: "/etc", Mode: new(resource.Mode(0o711))}},
		{ID: "m.tree", Body: &resource.Extract{Image: resource.Image{Name: "m/i", Digest: r.manifest.Digest}, Src: "/", Path: "/opt/tree"}},
		{ID: "m.extra", Body: extra},
		{ID: "m.reload", RestartOn: []string{"m.over"}, Body: &resource.Run{Command: []string{"cp", "etc/was-here", "var/loaded"}}},
		{ID: "m.phase:validate", Body: &resource.Phase{Steps: []resource.PhaseStep{{Command: []string{"cp", "opt/tree/a", "var/validated"}, Required: true}}}},
	}
	return r
}

// plan returns what Outfit would lock the node with, and begin on.
func (r release) plan(ctx context.Context, n *node) (protocol.Lock, protocol.Begin) {
	declaration := resource.Declaration{
		Version: resource.Version, Project: "p", Node: "n", Resources: r.resources,
		Modules: map[string]resource.Module{},
	}
	timeout := time.Minute
	if r.timeout > 0 {
		timeout = r.timeout
	}
	for _, declared := range r.resources {
		name := declared.Module()
		declaration.Modules[name] = resource.Module{Timeout: resource.Duration(timeout), Irreversible: name == r.irreversible}
	}
	reply, id := imagetest.Must(n.handle(ctx, protocol.Request{Inspect: &declaration})), rand.Text()
	for _, observation := range reply.Report.Observed {
		if observation.Obstacle != "" {
			panic(observation.Obstacle)
		}
	}
	return protocol.Lock{Release: id, Revision: reply.NodeState.Revision}, protocol.Begin{
		Release:     resource.Release{ID: id, Number: reply.NodeState.Release.Number + 1},
		Declaration: declaration, Steps: plan.Make(r.resources, reply.Report.Snapshot),
		Manifests: map[digest.Digest]v1.Descriptor{r.manifest.Digest: r.manifest},
	}
}

// killedAt makes requests as one connection would, but stops dead at the given checkpoint. It reports whether
// it got to the end.
func killedAt(t *testing.T, n *node, checkpoint int, requests ...protocol.Request) (finished bool) {
	n.Checkpoint = func() {
		if checkpoint--; checkpoint == 0 {
			runtime.Goexit()
		}
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for _, request := range requests {
			if reply, err := n.handle(t.Context(), request); err != nil || reply.Reversion != nil && !reply.Reversion.Whole() {
				t.Error(err, reply.Reversion)
			}
		}
		finished = true
	}()
	<-ended
	// A killed process loses its lock, and leaves its journal as it was.
	ledgerFiles := map[string][]byte{}
	for _, name := range []string{"ledger.json", "journal"} {
		ledgerFiles[name] = imagetest.Must(os.ReadFile(filepath.Join(n.Folder, name)))
	}
	n.close()
	for name, content := range ledgerFiles {
		imagetest.WriteFile(filepath.Join(n.Folder, name), content)
	}
	return finished
}

func noEngine(context.Context, string) (engine.Engine, error) { return nil, engine.ErrNone }

func connect(root string) *node { return release{}.connect(root) }

func (r release) connect(root string) *node {
	connector := noEngine
	if r.engine != nil {
		connector = r.engine.Connect
	}
	timing := protocol.Timing{Probe: time.Millisecond, Retry: time.Millisecond, HostsCache: r.hostsCache}
	n := newNode(root, connector, timing, func(protocol.Event) {})
	n.boundPorts = func() []resource.Socket { return nil }
	if r.kernel != nil {
		n.Nft = r.kernel.nft
		n.alwaysRedirects = true
	}
	imagetest.Check(n.readKeys())
	return n
}

// stage returns the node with r's blobs on it, the requests that make r its release, and the one that takes that back.
func (r release) stage(t *testing.T, root string) (_ *node, forward []protocol.Request, back protocol.Request) {
	n := r.connect(root)
	lock, begin := r.plan(t.Context(), n)
	imagetest.Check(n.lock(t.Context(), lock))
	imagetest.Must(n.begin(begin))
	blobs, _ := filepath.Glob(filepath.Join(string(r.layout), "blobs/sha256/*")) // the pattern is valid
	for _, path := range blobs {
		data := imagetest.Must(os.ReadFile(path))
		imagetest.Check(n.receive(v1.Descriptor{Digest: digest.FromBytes(data), Size: int64(len(data))}, bytes.NewReader(data)))
	}
	return n, []protocol.Request{
		{Prepare: true}, {Apply: new(len(begin.Steps))},
		{Confirm: &resource.Release{ID: lock.Release, Stage: resource.Applied}}, {Keep: &protocol.Keep{}},
	}, protocol.Request{Revert: &protocol.Revert{Release: lock.Release, Previous: n.Record.Current().ID}}
}

func (r release) applyUntil(t *testing.T, root string, checkpoint int) (finished bool) {
	n, forward, _ := r.stage(t, root)
	return killedAt(t, n, checkpoint, forward...)
}

const never = -1

func usedMachine(t *testing.T) string {
	root := t.TempDir()
	imagetest.WriteFile(filepath.Join(root, "etc/was-here"), []byte("original"))
	imagetest.WriteFile(filepath.Join(root, "opt/tree/a"), []byte("theirs"))
	imagetest.WriteFile(filepath.Join(root, "var/loaded"), nil)
	imagetest.WriteFile(filepath.Join(root, "var/validated"), nil)
	return root
}

// listing describes everything on a node but Outfit's own folder.
func listing(root string) map[string]string {
	found := map[string]string{}
	files := os.DirFS(root)
	imagetest.Check(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, _ error) error {
		if path == "var/lib" {
			return fs.SkipDir
		}
		content, _ := fs.ReadFile(files, path) // only files have any
		target, _ := fs.ReadLink(files, path)  // and only links this
		found[path] = fmt.Sprint(imagetest.Must(entry.Info()).Mode(), " ", target, string(content))
		return nil
	}))
	return found
}

func threeReleases(t *testing.T) (none, first, second release) {
	first = newRelease(t, "one", &resource.Link{Path: "/new/deep/x", Target: "a"}, "a=1", "gone/b=1", "turns=file")
	second = newRelease(t, "two", &resource.File{Path: "/new/deep/x/y", Mode: 0o644}, "a=2", "turns/c=folder", "l->a")
	return release{manifest: first.manifest, layout: first.layout}, first, second
}

// requireAt compares a node with one that was only ever given r, and then empties it, which must leave nothing behind.
func (r release) requireAt(t *testing.T, root string, want map[string]string, when string) {
	t.Helper()
	compare := func(want map[string]string, hasRuns bool) {
		t.Helper()
		got := listing(root)
		if !hasRuns { // what a run did stays
			got["var/loaded"], got["var/validated"] = want["var/loaded"], want["var/validated"]
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%s: %s", when, diff)
		}
	}
	compare(want, len(r.resources) > 0)
	if _, begin := r.plan(t.Context(), connect(root)); len(begin.Steps) > 0 {
		t.Fatalf("%s: still to do: %v", when, begin.Steps)
	}
	release{manifest: r.manifest, layout: r.layout}.applyUntil(t, root, never)
	when += ", and then emptied"
	compare(listing(usedMachine(t)), false)
	var left []string
	imagetest.Check(fs.WalkDir(os.DirFS(filepath.Join(root, "var/lib/outfit")), ".", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			left = append(left, path)
		}
		return nil
	}))
	if diff := cmp.Diff([]string{"journal", "ledger.json", "lock", "state.json"}, left); diff != "" {
		t.Fatalf("%s: leftovers: %s", when, diff)
	}
}

func (r release) alone(t *testing.T) map[string]string {
	reference := usedMachine(t)
	r.applyUntil(t, reference, never)
	return listing(reference)
}

func TestAnApplyThatIsKilledAtAnyPointIsFinishedOrUndoneByTheNext(t *testing.T) {
	t.Parallel()
	none, first, second := threeReleases(t)
	for name, c := range map[string]struct{ before, killed, next release }{
		"an install, finished": {none, first, first},
		"an install, undone":   {none, first, none},
		"an update, finished":  {first, second, second},
		"an update, undone":    {first, second, first},
		"a removal, finished":  {second, none, none},
		"a removal, undone":    {second, none, second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := c.next.alone(t)
			for checkpoint, finished := 1, false; !finished; checkpoint++ {
				root := usedMachine(t)
				c.before.applyUntil(t, root, never)
				finished = c.killed.applyUntil(t, root, checkpoint)
				c.next.applyUntil(t, root, never)
				c.next.requireAt(t, root, want, fmt.Sprint("killed at ", checkpoint))
			}
		})
	}
}

func TestARevertReturnsTheNodeWhereverItOrItsReleaseIsKilled(t *testing.T) {
	t.Parallel()
	none, first, second := threeReleases(t)
	for name, c := range map[string]struct{ before, failing release }{"an install": {none, first}, "an update": {first, second}, "a removal": {second, none}} {
		// run kills the release and its revert, and has a third connection revert what is left, or apply the old release.
		run := func(t *testing.T, want map[string]string, inRelease, inRevert int, thenApply bool) (released, reverted bool) {
			root := usedMachine(t)
			c.before.applyUntil(t, root, never)
			n, forward, back := c.failing.stage(t, root)
			released = killedAt(t, n, inRelease, forward[:3]...)
			reverted = killedAt(t, connect(root), inRevert, back)
			if n = connect(root); thenApply {
				c.before.applyUntil(t, root, never)
			} else if killedAt(t, n, never, back); n.Record.Current().ID != back.Revert.Previous || n.Record.Current().Stage != resource.Applied {
				t.Fatalf("killed at %d and %d: the node has %+v", inRelease, inRevert, n.Record.Current())
			}
			c.before.requireAt(t, root, want, fmt.Sprintf("killed at %d, and its revert at %d", inRelease, inRevert))
			return released, reverted
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := c.before.alone(t)
			for checkpoint, finished := 1, false; !finished; checkpoint++ {
				finished, _ = run(t, want, checkpoint, never, false)
			}
			for checkpoint, finished := 1, false; !finished; checkpoint++ {
				run(t, want, never, checkpoint, true)
				_, finished = run(t, want, never, checkpoint, false)
			}
		})
	}
}

func TestAPlanIsRefusedOnceAnotherApplyHasChangedTheNode(t *testing.T) {
	root, r := usedMachine(t), newRelease(t, "one", &resource.Directory{Path: "/d"}, "a=1")
	late := connect(root)
	stale, _ := r.plan(t.Context(), late)
	r.applyUntil(t, root, never)
	if err := late.lock(t.Context(), stale); err == nil || !strings.Contains(err.Error(), "after this plan was made") {
		t.Errorf("got %v", err)
	}
	late.close()
}

func TestTheNodeRefusesABlobThatIsNotWhatItWasTold(t *testing.T) {
	n, _, _ := release{}.stage(t, t.TempDir())
	defer n.close()
	claimed, stream := v1.Descriptor{Digest: digest.FromString("good"), Size: 4}, strings.NewReader("evilnext")
	if err := n.receive(claimed, stream); err == nil || n.Blobs.Has(claimed) || stream.Len() != len("next") {
		t.Errorf("got %v, with %d bytes left", err, stream.Len())
	}
}
