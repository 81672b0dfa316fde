package rollout

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// twoWorkers has the nodes a and b, which have passed their check for a new image, and one pod.
type twoWorkers struct {
	client.Client
	pod corev1.Pod
}

func (*twoWorkers) ServerVersion() (*apiversion.Info, error) {
	return &apiversion.Info{GitVersion: "v1.34.3"}, nil
}

func (*twoWorkers) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.(*api.NodeVersion).Spec.Image = "os:2"
	return nil
}

func (w *twoWorkers) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	switch into := into.(type) {
	case *corev1.NodeList:
		into.Items = make([]corev1.Node, 2)
		for i, name := range []string{"a", "b"} {
			into.Items[i].Name = name
			kube.SetNode(&into.Items[i], upgrade.Node{Mark: upgrade.Mark{Phase: upgrade.Checked, Target: upgrade.Target{Image: "os:2"}.ID()}})
		}
	case *corev1.PodList:
		selector := new(client.ListOptions).ApplyOptions(options).FieldSelector
		if selector != nil && selector.String() == "spec.nodeName="+w.pod.Spec.NodeName {
			into.Items = []corev1.Pod{w.pod}
		}
	}
	return nil
}

func TestAPodThatWouldBeLostHoldsItsNodeAndIsNeverEvicted(t *testing.T) {
	const (
		owned    = "ownerReferences: [{kind: ReplicaSet, controller: true}], "
		safe     = "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}"
		unsafe   = "annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}"
		emptyDir = "spec: {nodeName: a, volumes: [{name: v, emptyDir: {}}]}"
	)
	var evictions atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { evictions.Add(1) }))
	defer server.Close()
	core := imagetest.Must(kubernetes.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})).CoreV1().RESTClient()
	for name, c := range map[string]struct {
		pod            string
		holds, evicted bool
	}{
		"no controller":                 {pod: "", holds: true},
		"an owner that controls none":   {pod: "metadata: {ownerReferences: [{kind: ConfigMap}]}", holds: true},
		"emptyDir data that is wanted":  {pod: "metadata: {" + owned + unsafe + "}, " + emptyDir, holds: true},
		"no controller, but expendable": {pod: "metadata: {" + safe + "}", evicted: true},
		"a controller":                  {pod: "metadata: {" + owned + "}", evicted: true},
		"emptyDir data":                 {pod: "metadata: {" + owned + "}, " + emptyDir, evicted: true},
		"nothing to lose":               {pod: "metadata: {" + owned + unsafe + "}", evicted: true},
		"on a later node":               {pod: "spec: {nodeName: b}"},
		"finished":                      {pod: "status: {phase: Succeeded}"},
		"deleted":                       {pod: "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}"},
		"static":                        {pod: "metadata: {annotations: {kubernetes.io/config.mirror: x}}"},
		"a DaemonSet's":                 {pod: "metadata: {ownerReferences: [{kind: DaemonSet, controller: true}], " + unsafe + "}, " + emptyDir},
		"a node's Job":                  {pod: "metadata: {namespace: kube-system, labels: {outfit.dev/stays-during-drain: x}}"},
	} {
		w := &twoWorkers{}
		w.pod.Namespace, w.pod.Name, w.pod.Spec.NodeName = "shop", "p", "a"
		imagetest.Check(yaml.Unmarshal([]byte("{"+c.pod+"}"), &w.pod))
		r := &reconciler{client: w, live: w, server: w, core: core}

		_, moves, err := r.decide(t.Context())
		imagetest.Check(err)
		said := moves.Report.Message
		held := moves.Report.Hold == upgrade.Blocked && strings.Contains(said, "shop/p") && strings.Contains(said, "safe-to-evict=true")
		if cordoned := len(moves.Changed) > 0; held != c.holds || cordoned == c.holds {
			t.Errorf("%s: got %+v", name, moves)
		}

		// The pod may also arrive between that look and the cordon.
		staying := imagetest.Must(r.drain(t.Context(), "a"))
		if evicted := evictions.Swap(0) > 0; evicted != c.evicted || strings.Contains(staying, "shop/p stays") != c.holds {
			t.Errorf("%s: evicted is %t, and the drain says %q", name, evicted, staying)
		}
	}
}
