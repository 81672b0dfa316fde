package gate

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/gate"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/kube/operator/worker"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const candidatesManifest = "^PUT .*/candidates/.*/manifests/"

var refuseAsIncomplete = registrytest.Refuse(http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN")

// refuseTogether refuses the first manifests of some images at one moment, and fails the test if their next tries overlap.
func (w *world) refuseTogether(images int64) {
	var arrived, retrying atomic.Int64
	all := make(chan struct{})
	refuse := func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if arrived.Add(1) == images {
			close(all)
		}
		select {
		case <-all:
		case <-time.After(30 * time.Second):
			w.t.Error("the first deliveries weren't made at once")
		}
		refuseAsIncomplete(rw, r, next)
	}
	watch := func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if retrying.Add(1) > 1 {
			w.t.Error("two images were delivered again at once")
		}
		time.Sleep(300 * time.Millisecond) // for another to arrive, if it doesn't wait
		retrying.Add(-1)
		next.ServeHTTP(rw, r)
	}
	w.registry.Inject(registrytest.Both(registrytest.On(candidatesManifest, images, refuse), registrytest.On(candidatesManifest, always, watch)))
}

// runner opens the gate as the operator does.
func (w *world) runner() *worker.Runner {
	w.t.Setenv("DOCKER_CONFIG", w.t.TempDir()) // none of this machine's logins
	runner := imagetest.Must(worker.Open(w.t.Context(), gate.DefaultConfig(w.folder, w.folder), gate.Options{CopyOnly: true, Progress: progress.NewLines(io.Discard), Now: time.Now}))
	w.t.Cleanup(func() { imagetest.Check(runner.Close()) })
	return runner
}

// preparation publishes an image, and returns the task that copies it for a tenant of the same name.
func (w *world) preparation(name string) stage.Task {
	manifest := w.publish(name, w.image(debian(name+" 1")))
	return stage.Task{Kind: stage.Prepare, Subject: stage.Subject{
		Registry: w.registry.Host + "/shop", Namespace: name, Name: "app", Upstream: w.upstream.Host + "/" + name, Digest: manifest.Digest,
	}}
}

func TestDeliveriesRefusedAsIncompleteAreRetriedInTurn(t *testing.T) {
	w := newWorld(t, olareg)
	a, b := w.publish("a", w.image(debian("a 1"))), w.publish("b", w.image(debian("b 1")))
	w.refuseTogether(2)
	w.outfit("mirror").Exits(0)
	w.admitted("a", a)
	w.admitted("b", b)
}

func TestTheOperatorsTenantsRetryDeliveriesInTurn(t *testing.T) {
	w := newSerialWorld(t, olareg)
	runner, tasks := w.runner(), []stage.Task{w.preparation("a"), w.preparation("b")}
	w.refuseTogether(2)
	for n, outcome := range parallel.Map(tasks, len(tasks), func(task stage.Task) stage.Outcome { return runner.Run(t.Context(), task, nil) }) {
		task := tasks[n]
		if listed := w.tagged("candidates/"+task.Namespace+"/app", "keep-"+task.Digest.Encoded()); outcome.Result != stage.Succeeded || listed != task.Digest {
			t.Errorf("%s: got %+v, and the candidates list %q", task.Namespace, outcome, listed)
		}
	}
}

func TestADeliveryThatAwaitsItsTurnKeepsItsDeadline(t *testing.T) {
	w := newSerialWorld(t, olareg)
	runner, slow, waiting := w.runner(), w.preparation("slow"), w.preparation("waiting")
	holding, release := context.WithTimeout(t.Context(), 20*time.Second)
	hasTurn := make(chan struct{})
	w.registry.Inject(registrytest.Both(
		registrytest.On(candidatesManifest, 1, refuseAsIncomplete),
		registrytest.Both(
			registrytest.On(candidatesManifest, 1, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				close(hasTurn)
				registrytest.Hang(rw, r, next)
			}),
			registrytest.On(candidatesManifest, 1, refuseAsIncomplete))))
	var holder sync.WaitGroup
	defer holder.Wait()
	defer release()
	holder.Go(func() { runner.Run(holding, slow, nil) })
	select {
	case <-hasTurn:
	case <-holding.Done():
		t.Fatal("the first delivery wasn't tried again")
	}
	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if outcome := runner.Run(brief, waiting, nil); outcome.Result != stage.Failed || holding.Err() != nil {
		t.Errorf("got %+v, and the other delivery had ended with %v", outcome, holding.Err())
	}
}
