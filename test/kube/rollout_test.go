//go:build e2e

package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const (
	workers  = 20
	replicas = 4
	budget   = 3
)

// machines stands in for the kubelets, the scheduler and a Deployment. Eviction and disruption budgets are the real ones.
type machines struct {
	*site

	mu sync.Mutex
	// trouble has what a node's step does in place of succeeding.
	trouble  map[string]string
	upgraded []string
	mostOut  int
}

func (m *machines) nodes(ctx context.Context) []corev1.Node {
	var nodes corev1.NodeList
	imagetest.Check(m.List(ctx, &nodes))
	return nodes.Items
}

func (m *machines) cordoned() (names []string) {
	for _, node := range m.nodes(context.Background()) {
		if node.Spec.Unschedulable {
			names = append(names, node.Name)
		}
	}
	return names
}

func (m *machines) set(node, trouble string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trouble[node] = trouble
}

func (m *machines) done() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.upgraded)
}

// runPods keeps the app's replicas on the first workers that take pods, so that drains keep meeting them.
func (m *machines) runPods(ctx context.Context) {
	var pods corev1.PodList
	imagetest.Check(m.List(ctx, &pods, client.InNamespace("default")))
	running := 0
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			running++
		} else {
			imagetest.Check(client.IgnoreNotFound(m.Delete(ctx, &pod, client.GracePeriodSeconds(0))))
		}
	}
	if running == replicas {
		return
	} else if len(pods.Items) > 0 && running < replicas-1 && len(m.done()) > 0 {
		m.Errorf("only %d replicas run", running)
	}
	nodes := m.nodes(ctx)
	free := nodes[slices.IndexFunc(nodes, func(n corev1.Node) bool { return !n.Spec.Unschedulable && strings.HasPrefix(n.Name, "worker") })]
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "app-", Namespace: "default", Labels: map[string]string{"app": "app"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app", UID: "app", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: free.Name, Containers: []corev1.Container{{Name: "a", Image: "a"}}},
	}
	m.run(ctx, pod)
}

func (m *machines) run(ctx context.Context, pod *corev1.Pod) {
	imagetest.Check(m.Create(ctx, pod))
	ready := client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`))
	imagetest.Check(client.IgnoreNotFound(m.Status().Patch(ctx, pod, ready)))
}

func (m *machines) runJobs(ctx context.Context) {
	var jobs batchv1.JobList
	imagetest.Check(m.List(ctx, &jobs, client.InNamespace("kube-system")))
	for _, job := range jobs.Items {
		var step upgrade.Step
		pod := job.Spec.Template.Spec
		imagetest.Check(json.Unmarshal([]byte(pod.Containers[0].Args[2]), &step))
		m.mu.Lock()
		trouble := m.trouble[pod.NodeName]
		m.mu.Unlock()
		switch {
		case len(job.Status.Conditions) > 0 || trouble == "hangs" && !step.Check:
		case trouble == "can't pull":
			denyImage(ctx, m.Server, &job)
		case step.Check && trouble == "can't fetch", !step.Check && trouble == "fails":
			endJob(ctx, m.Server, &job, "error: it "+trouble)
		case step.Check:
			endJob(ctx, m.Server, &job, "")
		default:
			m.upgrade(ctx, pod.NodeName, step)
			endJob(ctx, m.Server, &job, "")
		}
	}
}

func (m *machines) upgrade(ctx context.Context, node string, step upgrade.Step) {
	var pods corev1.PodList
	imagetest.Check(m.List(ctx, &pods, client.InNamespace("default"), client.MatchingFields{"spec.nodeName": node}))
	cordoned := m.cordoned()
	out := slices.DeleteFunc(slices.Clone(cordoned), func(name string) bool { return name == "worker-05" && node != name })
	m.mu.Lock()
	defer m.mu.Unlock()
	isControl, controlDone := strings.HasPrefix(node, "control"), len(m.upgraded) >= 3
	if len(pods.Items) > 0 || !slices.Contains(cordoned, node) || slices.Contains(m.upgraded, node) || isControl == controlDone ||
		isControl && len(out) > 1 || len(out) > budget || step.First != (len(m.upgraded) == 0) || len(step.Components) != 6 {
		m.Errorf("%s is upgraded with %d pods, while %v are cordoned, after %v, by %+v", node, len(pods.Items), cordoned, m.upgraded, step)
	}
	m.upgraded, m.mostOut = append(m.upgraded, node), max(m.mostOut, len(out))
	if isControl {
		m.patch(apiServerOf(node), "spec: {containers: [{name: a, image: 'kube-apiserver:"+step.Kubernetes+"'}]}")
	}
	upgraded := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status": {"nodeInfo": {"kubeletVersion": %q}}}`, step.Kubernetes))
	imagetest.Check(m.Status().Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, upgraded))
}

func apiServerOf(node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "kube-apiserver-" + node, Namespace: "kube-system", Labels: map[string]string{"tier": "control-plane", "component": "kube-apiserver"},
			Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "static"},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "a", Image: "kube-apiserver:" + oldVersion}}},
	}
}

// guard kills the operator after every write about three of the nodes.
func (m *machines) guard(operator *kubetest.Operator) registrytest.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch about := r.URL.Path + string(bodyOf(r)); {
		case r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/events") && !strings.HasSuffix(r.URL.Path, "/status") && regexp.MustCompile("control-1|worker-0[12]").MatchString(about):
			operator.KillAfterWrite(w, r, next)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

func newMachines(t *testing.T) (*machines, *kubetest.Operator) {
	m := &machines{site: newSite(t, oldTools), trouble: map[string]string{}}
	for i := 1; i <= workers; i++ {
		if m.addNode(fmt.Sprintf("worker-%02d", i), oldVersion); i <= 3 {
			m.addNode(fmt.Sprint("control-", i), oldVersion)
			m.run(t.Context(), apiServerOf(fmt.Sprint("control-", i)))
		}
	}
	disruptions := exec.CommandContext(t.Context(), filepath.Join(oldTools, "kube-controller-manager"), "--kubeconfig", m.Door(t, "").Kubeconfig,
		"--controllers=disruption-controller", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200")
	imagetest.Check(disruptions.Start())
	t.Cleanup(func() { _ = disruptions.Wait() }) // the test's end has killed it
	operator := m.Install(t, "outfit", "{image: outfit, registry: r.example, webhook: {enabled: false}, upgrades: {enabled: true}, extraArgs: [--poll-interval=200ms]}",
		func(o *kubetest.Operator) { o.Inject(m.guard(o)) })
	t.Cleanup(func() {
		if log := operator.Log(); t.Failed() || strings.Contains(log, "forbidden: User") {
			t.Errorf("the operator's log ends with\n%s", log[max(len(log)-4000, 0):])
		}
	})
	repeat(t, m.runPods)
	repeat(t, m.runJobs)
	return m, operator
}

func (m *machines) says(text string) {
	m.Helper()
	clitest.Eventually(m.T, func() string {
		status := m.nodeVersion().Status
		return unless(strings.Contains(status.Message, text), "the status is %+v", status)
	})
}

// rests checks that no further node is started.
func (m *machines) rests(cordoned ...string) {
	m.Helper()
	clitest.Eventually(m.T, func() string { return unless(len(m.nodeVersion().Status.Upgrading) == 0, "nodes are still upgrading") })
	before := m.done()
	if polls(); !slices.Equal(m.cordoned(), cordoned) || !slices.Equal(m.done(), before) {
		m.Fatalf("%v are cordoned, and after %v came %v", m.cordoned(), before, m.done())
	}
}

func TestARolloutKeepsItsOrderAndBudgetThroughFailuresAndKills(t *testing.T) {
	t.Parallel()
	m, operator := newMachines(t)
	follow := func(more ...string) clitest.Result {
		return m.cluster(append([]string{"upgrade", "--kubernetes", newVersion, "--releases", m.web, "--budget", fmt.Sprint(budget), "--yes"}, more...)...)
	}
	m.patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-05"}}, "spec: {unschedulable: true}")
	imagetest.Check(m.Put(t.Context(), fmt.Sprintf("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app, namespace: default}, spec: {minAvailable: %d, selector: {matchLabels: {app: app}}}}", replicas)))

	m.set("worker-20", "can't pull")
	follow("--no-wait").Exits(0)
	m.says("worker-20 waits: its Job can't pull Outfit's image outfit: 401 Unauthorized")
	m.set("worker-20", "can't fetch")
	follow().Exits(1).Says("the node worker-20 failed: it can't fetch", "kubectl logs -n kube-system job/outfit-checking-worker-20-", "--retry")
	m.rests("worker-05")
	m.set("worker-20", "")
	follow("--retry").Exits(3).Says("the disruption budget default/app can never allow the drain")
	m.rests("worker-05")

	m.set("worker-08", "fails")
	m.patch(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "app", Namespace: "default"}}, fmt.Sprintf("spec: {minAvailable: %d}", replicas-1))
	m.says("the node worker-08 failed: it fails")
	m.rests("worker-05", "worker-08")
	m.cluster("status").Exits(0).Says("under way; the node worker-08 failed", "failed, cordoned", "up-to-date", "outdated")
	if status := m.nodeVersion().Status; !slices.Equal(status.Failed, []string{"worker-08"}) || !status.ActiveClusterVersionUpgrade || len(status.UpToDate)+len(status.Outdated) != workers+2 {
		t.Errorf("got %+v", status)
	}

	m.set("worker-08", "")
	for _, node := range []string{"worker-15", "worker-16", "worker-17"} {
		m.set(node, "hangs")
	}
	follow("--retry", "--no-wait").Exits(0)
	m.says("upgrading worker-15, upgrading worker-16 and upgrading worker-17")
	m.patch(m.nodeVersion(), "spec: {paused: true}")
	follow().Exits(1).Says("the rollout is paused")
	imagetest.Check(m.Delete(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-15"}}))
	m.set("worker-16", "")
	m.set("worker-17", "")
	m.rests("worker-05")
	m.patch(m.nodeVersion(), "spec: {paused: false}")
	follow().Exits(0).Says("Every node is up to date.")
	m.rests("worker-05")

	var jobs batchv1.JobList
	imagetest.Check(m.List(t.Context(), &jobs))
	if done := m.done(); len(done) != workers+2 || m.mostOut != budget || len(jobs.Items) > 0 || operator.Starts.Load() < 25 || m.nodeVersion().Status.ActiveClusterVersionUpgrade {
		t.Errorf("%v were upgraded, %d at once, over %d lives, and %d Jobs are left", done, m.mostOut, operator.Starts.Load(), len(jobs.Items))
	}
	operator.Take()
	if polls(); len(operator.Take().Matching(kubetest.Writes)) > 0 {
		t.Error("a cluster that is up to date was written to")
	}

	// A forced downgrade that has been carried out doesn't undo a later upgrade by hand.
	m.patch(m.nodeVersion(), "spec: {forcedFrom: v1.34.9}")
	clitest.Eventually(t, func() string { return unless(m.nodeVersion().Status.SpentForce != "", "the force isn't spent") })
	m.addNode("worker-21", "v1.34.5")
	m.says("worker-21 is ahead of " + newVersion + ", and is left alone")
}
