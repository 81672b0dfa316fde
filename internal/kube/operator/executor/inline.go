package executor

import (
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
	"github.com/outfit/outfit/internal/kube/operator/worker"
	"github.com/outfit/outfit/internal/oci/registry"
)

// parallelAttempts is for each host, so that one that hangs holds up no other.
const parallelAttempts = 8

// Inline runs attempts in this process. They end with it, and their successors fetch nothing again that was stored.
type Inline struct {
	Gate *worker.Runner
	// Secrets reads from the API server, since a cache would need the right to list every Secret.
	Secrets  client.Reader
	Deadline time.Duration
	// Changed is called with each object whose work has started or ended.
	Changed func(types.NamespacedName)

	hosts parallel.Once[string, parallel.Slots]
	mu    sync.Mutex
	work  map[types.NamespacedName]map[string]*goroutine
}

type goroutine struct {
	cancel context.CancelFunc
	// begin releases the goroutine once the status records that it runs. Otherwise a restart couldn't tell
	// that it may have run.
	begin   func()
	outcome *stage.Outcome
}

// Start implements Executor. The work lasts no longer than ctx.
func (e *Inline) Start(ctx context.Context, owner *api.MirroredImage, name string, task stage.Task) error {
	key := client.ObjectKeyFromObject(owner)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.work[key][name] != nil {
		return nil
	} else if e.work == nil {
		e.work = map[types.NamespacedName]map[string]*goroutine{}
	}
	if e.work[key] == nil {
		e.work[key] = map[string]*goroutine{}
	}
	recorded := make(chan struct{})
	started := &goroutine{begin: sync.OnceFunc(func() { close(recorded) })}
	ctx, started.cancel = context.WithCancel(ctx)
	e.work[key][name] = started
	go func(secrets []string) {
		defer started.cancel()
		e.Changed(key)
		select {
		case <-recorded:
		case <-ctx.Done():
			return
		}
		outcome := e.run(ctx, task, secrets)
		e.mu.Lock()
		started.outcome = &outcome
		e.mu.Unlock()
		e.Changed(key)
	}(pullSecretsOf(owner, task))
	return nil
}

func (e *Inline) run(ctx context.Context, task stage.Task, secrets []string) stage.Outcome {
	host := ""
	if task.Kind == stage.Prepare {
		host, _, _ = strings.Cut(task.Upstream, "/")
	}
	slots, _ := e.hosts.Get(host, func() (parallel.Slots, error) { return make(parallel.Slots, parallelAttempts), nil }) // that can't fail
	defer slots.Take()()
	logins, lacking := stage.ReadLogins(secrets, func(name string) ([]byte, error) {
		var secret corev1.Secret
		err := e.Secrets.Get(ctx, types.NamespacedName{Namespace: task.Namespace, Name: name}, &secret)
		return secret.Data[corev1.DockerConfigJsonKey], err
	}, registry.CheckLogin)
	if lacking != nil {
		return *lacking
	}
	ctx, cancel := context.WithTimeout(ctx, e.Deadline)
	defer cancel()
	return e.Gate.Run(ctx, task, logins)
}

// Observe implements Executor.
func (e *Inline) Observe(_ context.Context, owner *api.MirroredImage) (map[string]lifecycle.Work, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	observed := map[string]lifecycle.Work{}
	for name, started := range e.work[client.ObjectKeyFromObject(owner)] {
		observed[name] = lifecycle.Work{Outcome: started.outcome}
		if active := lifecycle.Active(&owner.Status); active == nil || active.WorkflowName != name || active.Phase == api.PhaseRunning {
			started.begin()
		}
	}
	return observed, nil
}

// Clean implements Executor.
func (e *Inline) Clean(_ context.Context, owner *api.MirroredImage, name string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.work[client.ObjectKeyFromObject(owner)], name)
	return nil
}

// Forget ends the work of an object that is gone.
func (e *Inline) Forget(key types.NamespacedName) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, started := range e.work[key] {
		started.cancel()
	}
	delete(e.work, key)
}
