//go:build e2e

package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// workflowCRD is as loose as Argo's own minimal one.
const workflowCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workflows.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Workflow, plural: workflows}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

var (
	sharedServer = sync.OnceValue(func() *kubetest.Server {
		s := kubetest.Start(&everyTest, repository, kubetest.Tool("kube-apiserver"))
		imagetest.Check(s.Put(context.Background(), workflowCRD))
		return s
	})
	lastWorld atomic.Int32
)

// world is a namespace with an operator, an upstream and a gate registry of its own. Its object is named app.
type world struct {
	*testing.T
	*kubetest.Server
	namespace, release string
	operator           *kubetest.Operator
	upstream, mirror   *registrytest.Registry
	layout             imagetest.Layout
	// ran counts how often a stand-in has run each attempt.
	ran sync.Map
}

type values map[string]any

// newBareWorld has no operator yet.
func newBareWorld(t *testing.T, server *kubetest.Server) *world {
	n := lastWorld.Add(1)
	w := &world{T: t, Server: server, namespace: fmt.Sprint("team", n), release: fmt.Sprint("outfit", n), upstream: registrytest.Olareg(t), mirror: registrytest.Docker(t), layout: imagetest.Layout(t.TempDir())}
	imagetest.Check(w.Put(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: "+w.namespace+"}}"))
	return w
}

func newWorld(t *testing.T, more values) *world {
	t.Parallel()
	w := newBareWorld(t, sharedServer())
	all := values{
		"image": "example.com/outfit:1", "registry": w.mirror.Host, "watchNamespace": w.namespace, "webhook": values{"enabled": false},
		"gate": values{"advisories": []string{"advisories"}}, "extraArgs": []string{"--poll-interval=200ms"},
	}
	if maps.Copy(all, more); more["executor"] == "argo" {
		all["argo"] = values{"namespaces": []string{w.namespace}}
	}
	w.operator = w.Install(t, w.release, strings.ReplaceAll(string(imagetest.Must(yaml.Marshal(all))), "RELEASE", w.release), func(o *kubetest.Operator) {
		w.operator = o
		w.advise("CVE-2030-0001", "flawed", "HIGH")
	})
	t.Cleanup(func() {
		if log := w.operator.Log(); t.Failed() {
			t.Log(log[max(len(log)-4000, 0):])
		} else if strings.Contains(log, "forbidden: User") {
			t.Errorf("the chart lacks a right:\n%s", log)
		}
	})
	return w
}

// advise adds a flaw that version 1 of a package has.
func (w *world) advise(id, name, severity string) {
	staged := filepath.Join(w.operator.Folder, id)
	imagetest.WriteFile(staged, imagetest.Advisory(id, "Debian:12", name, "2", severity))
	imagetest.Check(os.MkdirAll(filepath.Join(w.operator.Folder, "advisories"), 0o750))
	imagetest.Check(os.Rename(staged, filepath.Join(w.operator.Folder, "advisories", id+".json")))
}

func (w *world) build(architecture, name string) v1.Descriptor {
	return w.layout.Image(architecture, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Debian(name+" 1")...)))
}

func (w *world) push(manifest v1.Descriptor) string {
	w.upstream.Push(w.layout, manifest, "library/app", "")
	return manifest.Digest.String()
}

// image returns the digest of one upstream that has a package.
func (w *world) image(name string) string { return w.push(w.build("amd64", name)) }

// listing takes each digest as DIGEST or DIGEST=TAG.
func listing(digests []string) (list []api.Digest) {
	for _, written := range digests {
		id, tag, _ := strings.Cut(written, "=")
		list = append(list, api.Digest{Digest: id, Tag: tag})
	}
	return list
}

func (w *world) app() *api.MirroredImage {
	return &api.MirroredImage{ObjectMeta: metav1.ObjectMeta{Name: "app", Namespace: w.namespace}}
}

func (w *world) create(digests ...string) {
	object := w.app()
	object.Spec = api.MirroredImageSpec{Upstream: w.upstream.Host + "/library/app", Digests: listing(digests)}
	imagetest.Check(w.Create(w.Context(), object))
}

func (w *world) patch(object client.Object, change string) error {
	return w.Patch(w.Context(), object, client.RawPatch(types.MergePatchType, imagetest.Must(yaml.YAMLToJSON([]byte(change)))))
}

func (w *world) want(digests ...string) {
	imagetest.Check(w.patch(w.app(), fmt.Sprintf("spec: {digests: %s}", imagetest.Must(json.Marshal(listing(digests))))))
}

func (w *world) retry(attempt string) {
	imagetest.Check(w.patch(w.app(), fmt.Sprintf("metadata: {annotations: {%s: %s}}", api.RetryAnnotation, attempt)))
}

// view is the object as a reader sees it.
type view struct {
	api.MirroredImage
	kstatus kstatus.Status
}

func (v view) of(digest string) api.DigestStatus {
	if at := slices.IndexFunc(v.Status.Digests, func(d api.DigestStatus) bool { return d.Digest == digest }); at >= 0 {
		return v.Status.Digests[at]
	}
	return api.DigestStatus{}
}

func (v view) condition(kind string) string {
	if c := meta.FindStatusCondition(v.Status.Conditions, kind); c != nil {
		return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
	}
	return ""
}

func (w *world) look() (v view) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(api.GroupVersion.WithKind("MirroredImage"))
	if err := w.Get(w.Context(), client.ObjectKeyFromObject(w.app()), live); apierrors.IsNotFound(err) {
		return view{kstatus: kstatus.NotFoundStatus}
	}
	imagetest.Check(json.Unmarshal(imagetest.Must(live.MarshalJSON()), &v.MirroredImage))
	v.kstatus = imagetest.Must(kstatus.Compute(live)).Status
	return v
}

func (w *world) until(holds func(view) bool) (v view) {
	w.Helper()
	clitest.Eventually(w.T, func() string {
		v = w.look()
		return unless(holds(v), "kstatus is %s:\n%s", v.kstatus, imagetest.Must(yaml.Marshal(v.Status)))
	})
	return v
}

// settles waits for what kstatus makes of the object, and for each text in its message.
func (w *world) settles(want kstatus.Status, texts ...string) view {
	w.Helper()
	return w.until(func(v view) bool {
		return v.kstatus == want && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(v.Status.Message, text) })
	})
}

// holds waits for exactly that many digests, all served.
func (w *world) holds(digests int) view {
	w.Helper()
	return w.until(func(v view) bool { return v.kstatus == kstatus.CurrentStatus && len(v.Status.Digests) == digests })
}

// expect checks what an area of the registry resolves a tag or digest to.
func (w *world) expect(area, reference, want string) {
	w.Helper()
	if got := registrytest.Resolve(w.mirror.Repository(area+"/"+w.namespace+"/app"), reference); got.String() != want {
		w.Errorf("%s has %s as %q, want %q", area, reference, got, want)
	}
}

func (w *world) event(reason, text string) {
	w.Helper()
	clitest.Eventually(w.T, func() string {
		var events eventsv1.EventList
		imagetest.Check(w.List(w.Context(), &events, client.InNamespace(w.namespace)))
		return unless(slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Reason == reason && strings.Contains(e.Note, text) }), "no event %s says %q", reason, text)
	})
}

// hold stops the requests that match until release, and returns a wait for the first of them.
func (w *world) hold(registry *registrytest.Registry, pattern string) (reached, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(arrived) })
	registry.Inject(registrytest.On(pattern, registrytest.Always, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		announce()
		<-released
		next.ServeHTTP(out, r)
	}))
	release = sync.OnceFunc(func() { close(released) })
	w.Cleanup(release)
	return func() {
		select {
		case <-arrived:
		case <-time.After(2 * time.Minute):
			w.Fatalf("no request matched %s", pattern)
		}
	}, release
}

// polls lets the operator look at everything a few times, which is when it would do what it mustn't.
func polls() { time.Sleep(1500 * time.Millisecond) }

func pod(namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s}, spec: {%s}}", name, namespace, spec)
}

func (w *world) mirrored() string { return w.mirror.Host + "/mirror/" + w.namespace + "/app" }
