package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/imagetest"
	"github.com/outfit/outfit/internal/plan"
	"github.com/outfit/outfit/internal/protocol"
)

// release is a declaration and the layout that holds its image.
type release struct {
	resources []decl.Resource
	layout    imagetest.Layout
	manifest  v1.Descriptor
}

func newRelease(t *testing.T, content string, extra decl.Body, entries ...string) release {
	r := release{layout: imagetest.Layout(t.TempDir())}
	r.manifest = r.layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(entries...)))
	r.resources = []decl.Resource{
		{ID: "m.over", Body: &decl.File{Path: "/etc/was-here", Content: content, Mode: 0o600}},
		{ID: "m.folder", Body: &decl.Directory{Path: "/etc", Mode: new(decl.Mode(0o711))}},
		{ID: "m.tree", Body: &decl.Extract{Image: decl.Image{Name: "m/i", Digest: r.manifest.Digest}, Src: "/", Path: "/opt/tree"}},
		{ID: "m.extra", Body: extra},
		{ID: "m.reload", RestartOn: []string{"m.over"}, Body: &decl.Run{Command: []string{"cp", "etc/was-here", "var/loaded"}}},
		{ID: "m.phase:validate", Body: &decl.Phase{Steps: []decl.PhaseStep{{Command: []string{"cp", "opt/tree/a", "var/validated"}, Required: true}}}},
	}
	return r
}

func (r release) begin(ctx context.Context, n *node) protocol.Begin {
	declaration := decl.Declaration{
		Version: decl.Version, Project: "p", Node: "n", Resources: r.resources,
		Modules: map[string]decl.Module{"m": {Timeout: decl.Duration(time.Minute)}},
	}
	report := imagetest.Must(n.inspect(ctx, declaration))
	for _, observation := range report.Observed {
		if observation.Obstacle != "" {
			panic(observation.Obstacle)
		}
	}
	return protocol.Begin{
		Declaration: declaration, Steps: plan.Make(r.resources, report.Snapshot), Revision: report.Revision,
		Manifests: map[digest.Digest]v1.Descriptor{r.manifest.Digest: r.manifest},
	}
}

// applyUntil applies r as a controller would, but stops dead at the given checkpoint. It
// reports whether it got to the end.
func (r release) applyUntil(t *testing.T, root string, checkpoint int) (finished bool) {
	n := newNode(root, func(protocol.Event) {})
	begin := r.begin(t.Context(), n)
	imagetest.Must(n.begin(begin))
	blobs, _ := filepath.Glob(filepath.Join(string(r.layout), "blobs/sha256/*")) // the pattern is valid
	for _, path := range blobs {
		data := imagetest.Must(os.ReadFile(path))
		imagetest.Check(n.receive(v1.Descriptor{Digest: digest.FromBytes(data), Size: int64(len(data))}, bytes.NewReader(data)))
	}
	n.checkpoint = func() {
		if checkpoint--; checkpoint == 0 {
			runtime.Goexit()
		}
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := errors.Join(n.work.prepare(t.Context()), n.work.apply(t.Context(), len(begin.Steps))); err != nil {
			t.Error(err)
		}
		finished = true
	}()
	<-ended
	// A killed process loses its lock, and leaves its journal as it was.
	ledgerFiles := map[string][]byte{}
	for _, name := range []string{"ledger.json", "journal"} {
		ledgerFiles[name] = imagetest.Must(os.ReadFile(filepath.Join(n.folder, name)))
	}
	n.close()
	for name, content := range ledgerFiles {
		imagetest.WriteFile(filepath.Join(n.folder, name), content)
	}
	return finished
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

func TestAnApplyThatIsKilledAtAnyPointIsFinishedOrUndoneByTheNext(t *testing.T) {
	first := newRelease(t, "one", &decl.Link{Path: "/new/deep/x", Target: "a"}, "a=1", "gone/b=1", "turns=file")
	second := newRelease(t, "two", &decl.File{Path: "/new/deep/x/y", Mode: 0o644}, "a=2", "turns/c=folder", "l->a")
	none := release{manifest: first.manifest, layout: first.layout}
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
			reference := usedMachine(t)
			untouched := listing(reference)
			c.next.applyUntil(t, reference, never)
			want := listing(reference)
			for checkpoint, finished := 1, false; !finished; checkpoint++ {
				root := usedMachine(t)
				c.before.applyUntil(t, root, never)
				finished = c.killed.applyUntil(t, root, checkpoint)
				c.next.applyUntil(t, root, never)
				got := listing(root)
				if len(c.next.resources) == 0 {
					got["var/loaded"], got["var/validated"] = want["var/loaded"], want["var/validated"] // what a run did stays
				}
				if diff := cmp.Diff(want, got); diff != "" {
					t.Fatalf("killed at %d: %s", checkpoint, diff)
				}
				if steps := c.next.begin(t.Context(), newNode(root, nil)).Steps; len(steps) > 0 {
					t.Fatalf("killed at %d: still to do: %v", checkpoint, steps)
				}
				none.applyUntil(t, root, never)
				got = listing(root)
				got["var/loaded"], got["var/validated"] = untouched["var/loaded"], untouched["var/validated"]
				if diff := cmp.Diff(untouched, got); diff != "" {
					t.Fatalf("killed at %d, and then emptied: %s", checkpoint, diff)
				}
				if backups := imagetest.Must(os.ReadDir(filepath.Join(root, "var/lib/outfit/backups"))); len(backups) > 0 {
					t.Fatalf("killed at %d: backups are left: %v", checkpoint, backups)
				}
			}
		})
	}
}

func TestAPlanIsRefusedOnceAnotherApplyHasChangedTheNode(t *testing.T) {
	root, r := usedMachine(t), newRelease(t, "one", &decl.Directory{Path: "/d"}, "a=1")
	late := newNode(root, nil)
	stale := r.begin(t.Context(), late)
	r.applyUntil(t, root, never)
	if _, err := late.begin(stale); err == nil || !strings.Contains(err.Error(), "after this plan was made") {
		t.Errorf("got %v", err)
	}
	if !r.applyUntil(t, root, never) {
		t.Error("the refusal kept the lock")
	}
}

func TestTheNodeRefusesABlobThatIsNotWhatItWasTold(t *testing.T) {
	n := newNode(t.TempDir(), nil)
	defer n.close()
	imagetest.Must(n.begin(release{}.begin(t.Context(), n)))
	claimed, stream := v1.Descriptor{Digest: digest.FromString("good"), Size: 4}, strings.NewReader("evilnext")
	if err := n.receive(claimed, stream); err == nil || n.blobs.Has(claimed) || stream.Len() != len("next") {
		t.Errorf("got %v, with %d bytes left", err, stream.Len())
	}
}

func TestATCPCheckIsNotFooledByAProxyWithNothingBehindIt(t *testing.T) {
	for greeting, want := range map[string]bool{"": false, "hello": true} {
		listener := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		go func() {
			conn := imagetest.Must(listener.Accept())
			imagetest.Must(conn.Write([]byte(greeting)))
			imagetest.Check(errors.Join(conn.Close(), listener.Close()))
		}()
		if err := probeTCP(t.Context(), listener.Addr().String()); (err == nil) != want {
			t.Errorf("greeting %q: got %v", greeting, err)
		}
	}
}

func TestAnHTTPCheckPassesBelow400AndFollowsNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/500")
		w.WriteHeader(imagetest.Must(strconv.Atoi(r.URL.Path[1:])))
	}))
	defer server.Close()
	for status, want := range map[string]bool{"204": true, "302": true, "404": false, "503": false} {
		if err := probeHTTP(t.Context(), server.URL+"/"+status); (err == nil) != want {
			t.Errorf("%s: got %v", status, err)
		}
	}
}
