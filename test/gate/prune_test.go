package gate

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

func (w *world) update(name string, manifest v1.Descriptor) v1.Descriptor {
	w.t.Helper()
	w.publish(name, manifest)
	w.outfit("lock", "--update").Exits(0)
	w.outfit("mirror").Exits(0)
	return manifest
}

func (w *world) gone(name string, manifests ...v1.Descriptor) {
	w.t.Helper()
	for _, repository := range []string{"mirror/" + name, "candidates/" + name} {
		for _, manifest := range manifests {
			if w.has(repository, manifest) || w.tagged(repository, keep(manifest)) != "" {
				w.t.Errorf("%s still has %s", repository, manifest.Digest)
			}
		}
	}
}

func TestPruningRemovesOnlyWhatNothingReaches(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		shared, dropped := w.image(debian("a 1")), w.layout.Image("s390x", v1.ImageConfig{}, debian("a 1"), filler("dropped", 1<<20))
		old := w.publish("app", w.layout.Index(shared, dropped))
		ofShared, ofOld := w.attach("app", w.referrer(shared, "sbom")), w.attach("app", w.referrer(old, "sbom"))
		signature := w.signWithTag("app", scannertest.NewSigner(), old)
		retired := w.update("retired", w.image(debian("b 1")))
		w.update("app", shared) // listed by itself, as well as by both indexes
		current := w.update("app", w.layout.Index(shared))

		w.outfit("prune").Exits(2).Says("unneeded", "pass --yes")
		w.whole("mirror/app", old)
		w.outfit("prune", "--yes").Exits(0).Says("removed ", "mirror/app@sha256:"+old.Digest.Encoded()[:12], "Freed")
		w.gone("app", old, dropped, ofOld, signature)
		w.admitted("app", current)
		w.admitted("retired", retired)
		if w.whole("mirror/app", ofShared); !w.refers(ofShared, shared) {
			w.t.Error("the shared child lost its referrer")
		}

		w.t.Log("an image that left the project goes once it has left the lock")
		delete(w.images, "retired")
		w.outfit("prune", "--yes").Exits(0).Says("There is no image to remove.")
		w.outfit("prune", "--yes").Exits(0).Says("There is no image to remove.")
		w.outfit("lock").Exits(0)
		w.outfit("prune", "--yes", "--json").Exits(0).Says(`"outcome": "removed"`)
		w.gone("retired", retired)
		w.outfit("prune").Exits(0).Says("There is no image to remove.")
		w.upstream.Take()
		w.outfit("mirror").Exits(0).Lacks("copying")
		w.count(w.upstream.Take(), "", 0)
	})
}

func TestPruningSparesWhatNodesHoldAndNeedsEachToAnswer(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		old := w.publish("app", w.image(debian("a 1")))
		w.onANode()
		w.outfit("apply", "--yes").Exits(0)
		w.update("app", w.image(debian("a 2")))
		w.outfit("prune", "--yes").Exits(0).Says("There is no image to remove.")
		w.whole("mirror/m/i", old)
		w.outfit("apply", "--yes").Exits(0)

		nodes := w.rest
		w.rest = "nodes: {here: {local: true, root: node, modules: [m]}, gone: {ssh: 'ssh://127.0.0.1:1'}}\n"
		w.outfit("prune", "--yes").Exits(1).Says("node gone", "nothing was removed")
		w.rest = nodes
		w.write("modules/m/module.yaml", "name: m\nversion: 1.0.0\ninstall: [{id: r, type: run, command: 'false'}]\nretry_count: 0\n")
		w.outfit("apply", "--yes", "--on-failure", "stop").Exits(1)
		w.outfit("prune", "--yes").Exits(1).Says("an apply left it unfinished")
		w.onANode()
		w.outfit("apply", "--yes").Exits(0)
		w.images["unpinned"] = w.upstream.Host + "/missing:1"
		w.outfit("prune", "--yes").Exits(1).Says("there is no telling what to keep")
		w.whole("mirror/m/i", old)

		delete(w.images, "unpinned")
		// The first release goes with the sixth that is applied.
		for release := 4; release <= 6; release++ {
			w.outfit("prune", "--yes").Exits(0)
			w.whole("mirror/m/i", old)
			w.write("modules/m/module.yaml", fmt.Sprintf("name: m\nversion: 1.0.0\ninstall: [{id: f, type: file, path: /f, content: %d}]", release))
			w.outfit("apply", "--yes").Exits(0)
		}
		w.outfit("lock").Exits(0)
		w.outfit("prune", "--yes").Exits(0)
		w.gone("m/i", old)
	})
}

func TestARegistryThatWillNotDeleteIsReportedAsRetaining(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		old := w.update("app", w.image(debian("a 1")))
		w.update("app", w.image(debian("a 2")))
		for _, status := range []int{http.StatusMethodNotAllowed, http.StatusAccepted} {
			w.registry.Inject(registrytest.On("^DELETE", registrytest.Always, registrytest.Refuse(status, "UNSUPPORTED")))
			w.outfit("prune", "--yes").Exits(0).Says("retained ").Lacks("removed")
			w.whole("mirror/app", old)
		}
		w.registry.Inject(registrytest.On("^DELETE", registrytest.Always, registrytest.Refuse(http.StatusUnauthorized, "UNAUTHORIZED")))
		w.outfit("prune", "--yes").Exits(1).Says("docker login")
		w.registry.Inject(nil)
		w.outfit("prune", "--yes").Exits(0)
		w.gone("app", old)
	})
}

func TestARenamedImageKeepsItsOnlyCopyUntilItHasAnother(t *testing.T) {
	onEachBackEnd(t, func(w *world) {
		app := w.update("app", w.image(debian("a 1")))
		w.images = map[string]string{"web": w.images["app"]}
		w.outfit("lock").Exits(0)
		w.outfit("prune", "--yes").Exits(0)
		w.admitted("app", app)
		w.outfit("mirror").Exits(0)
		w.outfit("prune", "--yes").Exits(0)
		w.notAdmitted("app", app)
		w.admitted("web", app)
	})
}

func TestALockedImageThatIsNotListedStillKeepsItsChildren(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		shared := w.image(debian("a 1"))
		old := w.update("app", w.layout.Index(shared, w.layout.Image("s390x", v1.ImageConfig{}, debian("a 1"))))
		current := w.publish("app", w.layout.Index(shared))
		w.registry.Push(w.layout, current, "shop/mirror/app", "1")
		w.outfit("lock", "--update").Exits(0)
		w.outfit("prune", "--yes").Exits(0)
		w.gone("app", old)
		w.whole("mirror/app", current)
	})
}

func TestAPruneThatFailsHalfwayIsFinishedByTheNext(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		child := w.image(debian("a 1"))
		old := w.update("app", w.layout.Index(child))
		w.update("app", w.image(debian("a 2")))
		w.registry.Inject(registrytest.On("^DELETE .*"+child.Digest.String(), registrytest.Always, registrytest.Refuse(http.StatusUnauthorized, "UNAUTHORIZED")))
		w.outfit("prune", "--yes").Exits(1)
		w.registry.Inject(nil)
		w.outfit("prune", "--yes").Exits(0).Says("removed ")
		w.gone("app", old, child)
		w.outfit("prune").Exits(0).Says("There is no image to remove.")
	})
}

func TestAPruneThatHasToWaitGoesByWhatItFindsAfterwards(t *testing.T) {
	w := newWorld(t, embedded)
	old := w.update("app", w.image(debian("a 1")))
	current := w.update("app", w.image(debian("a 2")))
	other := imagetest.Must(atomicfile.TryShare(w.path(".outfit/lock")))
	waiting := func() (end func(os.Signal) int) {
		cmd := w.command("prune", "--yes")
		stderr := bufio.NewReader(imagetest.Must(cmd.StderrPipe()))
		imagetest.Check(cmd.Start())
		if line := imagetest.Must(stderr.ReadString('\n')); !strings.Contains(line, "waiting for another Outfit") {
			t.Fatalf("it said %s", line)
		}
		return func(signal os.Signal) int {
			if signal != nil {
				imagetest.Check(cmd.Process.Signal(signal))
			}
			_ = cmd.Wait() // the exit code is returned
			return cmd.ProcessState.ExitCode()
		}
	}
	if code := waiting()(os.Interrupt); code != 1 {
		t.Errorf("interrupted, it ended with %d", code)
	}

	end := waiting()
	w.images["app"] = w.upstream.Host + "/app@" + old.Digest.String()
	w.onANode()
	w.outfit("apply", "--yes").Exits(0)
	w.images["app"] = w.upstream.Host + "/app:1"
	w.outfit("lock").Exits(0)
	imagetest.Check(other.Close())
	if code := end(nil); code != 0 {
		t.Errorf("it ended with %d", code)
	}
	w.whole("mirror/m/i", old)
	w.whole("mirror/app", current)
}

func TestAtATerminalPruneRemovesOnlyWhatWasAgreedTo(t *testing.T) {
	w := newWorld(t, embedded)
	old := w.update("app", w.image(debian("a 1")))
	w.update("other", w.image(debian("b 1")))
	w.update("app", w.image(debian("a 2")))
	answer := func(keys string, meanwhile func()) int {
		cmd := w.command("prune")
		terminal := imagetest.Must(pty.Start(cmd))
		defer terminal.Close()
		for shown := new(strings.Builder); !strings.HasSuffix(shown.String(), "Remove? [y/N] "); {
			if _, err := io.CopyN(shown, terminal, 1); err != nil {
				t.Fatalf("it never asked:\n%s", shown)
			}
		}
		meanwhile()
		imagetest.Must(io.WriteString(terminal, keys))
		_, _ = io.Copy(io.Discard, terminal) // a terminal ends with an error when its program does
		_ = cmd.Wait()                       // the exit code is returned
		return cmd.ProcessState.ExitCode()
	}
	delete(w.images, "other")
	declined := answer("n\n", func() {})
	outgrown := answer("y\n", func() { w.outfit("lock").Exits(0) }) // which lets another image go
	w.whole("mirror/app", old)
	if agreed := answer("y\n", func() {}); declined != 1 || outgrown != 1 || agreed != 0 {
		t.Errorf("the exit codes are %d, %d and %d", declined, outgrown, agreed)
	}
	w.gone("app", old)
}
