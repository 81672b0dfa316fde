package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
)

const (
	registry = "gate.example.com"
	mirror   = registry + "/mirror/shop/web"
)

var (
	one = "sha256:" + strings.Repeat("1", 64)
	two = "sha256:" + strings.Repeat("2", 64)
)

func served(digest string) api.DigestStatus {
	return api.DigestStatus{Digest: digest, Tag: "1", Served: true, Scan: api.ScanAccepted}
}

func mirrored(name string, digests ...api.DigestStatus) api.MirroredImage {
	var object api.MirroredImage
	object.Namespace = "shop"
	object.Name = name
	object.Spec.Upstream = "nginx"
	object.Status.Repository = registry + "/mirror/shop/" + name
	object.Status.Digests = digests
	return object
}

func TestAnImageIsAdmittedOnlyByAServedDigest(t *testing.T) {
	current := mirrored("web", served(one))
	moved := mirrored("web", served(one))
	moved.Status.Repository = "old.example.com/mirror/shop/web"
	rejected := api.DigestStatus{Digest: two, Tag: "1", Message: "is rejected"}
	retiring := served(two)
	retiring.Retiring = true
	vulnerable := served(one)
	vulnerable.Scan = api.ScanRejected
	type objects = []api.MirroredImage
	for name, c := range map[string]struct {
		image            string
		objects          objects
		admitted, reason string
	}{
		"by tag":                        {"nginx:1", objects{current}, one, ""},
		"by its full name":              {"docker.io/library/nginx@" + one, objects{current}, one, ""},
		"in the mirror":                 {mirror + ":1", objects{current}, one, ""},
		"while its update is rejected":  {"nginx:1", objects{mirrored("web", rejected, served(one))}, one, ""},
		"beside a retiring digest":      {"nginx:1", objects{mirrored("old", retiring), current}, one, ""},
		"served, and now vulnerable":    {"nginx:1", objects{mirrored("web", vulnerable)}, one, "would now be refused"},
		"with another digest":           {"nginx:1@" + two, objects{current}, "", "no MirroredImage"},
		"with another tag":              {"nginx", objects{current}, "", "no MirroredImage"},
		"from another registry":         {"example.com/nginx:1", objects{current}, "", "no MirroredImage"},
		"from another namespace's":      {registry + "/mirror/other/web:1", objects{current}, "", "no MirroredImage"},
		"from the candidates":           {registry + "/candidates/shop/web:1", objects{current}, "", "no MirroredImage"},
		"rejected":                      {"nginx:1", objects{mirrored("web", rejected)}, "", "it is rejected"},
		"served from an older registry": {"nginx:1", objects{moved}, "", "isn't served"},
		"with a tag that two claim":     {"nginx:1", objects{current, mirrored("www", served(two))}, "", "different digests"},
		"malformed":                     {"nginx::", objects{current}, "", "not an image reference"},
	} {
		got := decideImage(kube.ImageUse{Image: c.image}, c.objects, registry)
		if strings.TrimPrefix(got.admitted, mirror+"@") != c.admitted || !strings.Contains(got.reason, c.reason) ||
			(got.reason == "") != (c.reason == "") {
			t.Errorf("%s: admitted %q, because %q", name, got.admitted, got.reason)
		}
	}
}

// lister has one MirroredImage, unless it fails.
type lister struct {
	client.Reader
	err error
}

func (l lister) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*api.MirroredImageList).Items = []api.MirroredImage{mirrored("web", served(one))}
	return l.err
}

// podWith has its first image in a container, and any second in an init container.
func podWith(images ...string) []byte {
	var pod corev1.Pod
	pod.Spec.Containers = []corev1.Container{{Image: images[0]}}
	for _, image := range images[1:] {
		pod.Spec.InitContainers = []corev1.Container{{Image: image}}
	}
	data, _ := json.Marshal(pod)
	return data
}

func TestAPodIsRefusedUnlessEveryNewImageIsFromTheMirror(t *testing.T) {
	good := mirror + "@" + one
	for name, c := range map[string]struct {
		namespace string
		pod, old  []byte
		listErr   error
		allowed   bool
		patched   []string
	}{
		"rewritten":               {pod: podWith(good), allowed: true},
		"not yet rewritten":       {pod: podWith(good, "nginx:1"), patched: []string{"/spec/initContainers/0/image"}},
		"an unlisted init image":  {pod: podWith(good, "busybox")},
		"an unchanged old image":  {pod: podWith("busybox"), old: podWith("busybox"), allowed: true},
		"a changed image":         {pod: podWith("busybox:2"), old: podWith("busybox")},
		"the operator's image":    {pod: podWith("example.com/outfit:1"), allowed: true},
		"another tag of that":     {pod: podWith("example.com/outfit:2")},
		"in kube-system":          {namespace: "kube-system", pod: podWith("busybox"), allowed: true},
		"when the cache is down":  {pod: podWith(good), listErr: errors.New("down")},
		"when the pod is garbled": {pod: []byte("{")},
	} {
		guard := &Guard{
			Objects:   lister{err: c.listErr},
			Registry:  registry,
			Namespace: "outfit",
			Exempt:    []string{"example.com/outfit:1"},
		}
		request := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Namespace: c.namespace}}
		request.Object.Raw = c.pod
		request.OldObject.Raw = c.old
		if got := guard.handler(enforce)(t.Context(), request); got.Allowed != c.allowed {
			t.Errorf("%s: allowed is %t: %v", name, got.Allowed, got.Result)
		}
		var patched []string
		for _, patch := range guard.handler(rewrite)(t.Context(), request).Patches {
			patched = append(patched, patch.Path)
		}
		if !slices.Equal(patched, c.patched) {
			t.Errorf("%s: %v were rewritten", name, patched)
		}
	}
}
