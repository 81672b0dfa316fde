package kubetest

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// Operator is the built program, started again whenever it ends, as in a pod.
type Operator struct {
	Door
	// Chart has the release's objects, and Folder the operator's settings, cache and log.
	Chart  []*unstructured.Unstructured
	Folder string
	// Starts counts its lives.
	Starts atomic.Int64

	process atomic.Pointer[os.Process]
	cancel  context.CancelFunc
	ended   sync.WaitGroup
}

// Install creates a release of the chart, and runs the operator with the Deployment's own arguments and account. prepare comes in between.
func (s *Server) Install(owner registrytest.Owner, release, values string, prepare func(*Operator)) *Operator {
	ctx, cancel := context.WithCancel(context.Background())
	o := &Operator{Door: s.Door(owner, fmt.Sprintf("system:serviceaccount:%s:%[1]s-operator", release)), Folder: owner.TempDir(), cancel: cancel}
	imagetest.Check(s.Put(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: "+release+"}}"))
	o.Chart = Objects(s.Chart(ctx, release, values))
	var deployment appsv1.Deployment
	for _, object := range o.Chart {
		switch object.GetKind() {
		case "Deployment":
			imagetest.Check(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
		case "ConfigMap":
			files, _, _ := unstructured.NestedStringMap(object.Object, "data") // the operator fails without them
			for name, content := range files {
				imagetest.WriteFile(filepath.Join(o.Folder, name), []byte(content))
			}
		case "Service": // there is no kube-proxy
			object.Object["spec"] = map[string]any{"type": "ExternalName", "externalName": "localhost"}
		}
		if object.GetKind() != "WorkflowTemplate" {
			imagetest.Check(s.Create(ctx, object.DeepCopy()))
		}
	}
	args := slices.Concat(deployment.Spec.Template.Spec.Containers[0].Args, []string{"--project", o.Folder, "--cache", filepath.Join(o.Folder, "cache")})
	log := imagetest.Must(os.Create(filepath.Join(o.Folder, "log")))
	prepare(o)
	o.ended.Go(func() {
		defer log.Close()
		for ctx.Err() == nil {
			cmd := exec.CommandContext(ctx, filepath.Join(s.Repository, "bin/outfit-operator"), args...)
			cmd.Env = []string{"KUBECONFIG=" + o.Kubeconfig, "HOME=" + o.Folder, "PATH=" + filepath.Join(o.Folder, "bin") + ":" + os.Getenv("PATH")}
			cmd.Stderr = log
			if cmd.Start() == nil {
				o.process.Store(cmd.Process)
				o.Starts.Add(1)
				if cmd.Wait() != nil && cmd.ProcessState.Exited() {
					_ = interrupt.Sleep(ctx, time.Second) // the log says why
				}
			}
		}
	})
	owner.Cleanup(o.Stop)
	return o
}

// Process returns its present one.
func (o *Operator) Process() *os.Process { return o.process.Load() }

// Stop kills it for good.
func (o *Operator) Stop() {
	o.cancel()
	o.ended.Wait()
}

// Log returns what it has written in all its lives.
func (o *Operator) Log() string {
	return string(imagetest.Must(os.ReadFile(filepath.Join(o.Folder, "log"))))
}

// Writes matches the requests that change something.
const Writes = `^(POST|PUT|PATCH|DELETE) `

// KillAfterWrite lets a write through, and kills the operator before it has the answer.
func (o *Operator) KillAfterWrite(w http.ResponseWriter, r *http.Request, next http.Handler) {
	process := o.Process()
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	if answer.Code < http.StatusBadRequest {
		_ = process.Kill() // another write may have done that
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the operator may be gone
}
