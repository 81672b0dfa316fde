// Package webhook points pods at the mirror, and keeps out the images that aren't admitted. It rewrites in
// one webhook and refuses in another, which sees the pod after every other mutation.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
)

// Guard answers the API server's admission requests for pods.
type Guard struct {
	Objects  client.Reader
	Registry string
	// Namespace is the operator's own.
	Namespace string
	// Exempt are the images that the operator's own work runs, exactly as they are written.
	Exempt []string
}

// Register gives a server the three paths that the chart names.
func (g *Guard) Register(server webhook.Server) {
	server.Register("/rewrite", &admission.Webhook{Handler: g.handler(rewrite)})
	server.Register("/enforce", &admission.Webhook{Handler: g.handler(enforce)})
	server.Register("/warn", &admission.Webhook{Handler: g.handler(warn)})
}

func (g *Guard) handler(respond func([]decision) admission.Response) admission.HandlerFunc {
	return func(ctx context.Context, request admission.Request) admission.Response {
		decisions, err := g.decide(ctx, request)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, fmt.Errorf("there is no telling which images are admitted: %w",
				err))
		}
		return respond(decisions)
	}
}

// decide returns a decision for each image that is new or changed.
func (g *Guard) decide(ctx context.Context, request admission.Request) ([]decision, error) {
	if request.Namespace == g.Namespace || request.Namespace == metav1.NamespaceSystem {
		return nil, nil
	}
	var pod, old corev1.Pod
	err := json.Unmarshal(request.Object.Raw, &pod)
	if err == nil && len(request.OldObject.Raw) > 0 {
		err = json.Unmarshal(request.OldObject.Raw, &old)
	}
	before := kube.ImagesOf(&old)
	uses := slices.DeleteFunc(kube.ImagesOf(&pod), func(use kube.ImageUse) bool {
		return slices.Contains(before, use) || slices.Contains(g.Exempt, use.Image)
	})
	if err != nil || len(uses) == 0 {
		return nil, err
	}
	var objects api.MirroredImageList
	if err := g.Objects.List(ctx, &objects, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	decisions := make([]decision, len(uses))
	for i, use := range uses {
		decisions[i] = decideImage(use, objects.Items, g.Registry)
	}
	return decisions, nil
}

func rewrite(decisions []decision) admission.Response {
	var patches []jsonpatch.Operation
	for _, r := range decisions {
		if r.admitted != "" && r.admitted != r.Image {
			patches = append(patches, jsonpatch.NewOperation("replace", r.Pointer, r.admitted))
		}
	}
	return admission.Patched("", patches...)
}

func enforce(decisions []decision) admission.Response {
	if refusals, _ := messagesOf(decisions); len(refusals) > 0 {
		return admission.Denied(strings.Join(refusals, "; "))
	}
	return warn(decisions)
}

func warn(decisions []decision) admission.Response {
	refusals, warnings := messagesOf(decisions)
	return admission.Allowed("").WithWarnings(append(refusals, warnings...)...)
}

func messagesOf(decisions []decision) (refusals, warnings []string) {
	for _, r := range decisions {
		switch {
		case r.admitted == "":
			refusals = append(refusals, fmt.Sprintf("the image %s isn't admitted: %s", r.Image, r.reason))
		case r.admitted != r.Image:
			refusals = append(refusals, fmt.Sprintf("the image %s wasn't rewritten to %s; try again, or name that",
				r.Image, r.admitted))
		case r.reason != "":
			warnings = append(warnings, fmt.Sprintf("the image %s %s", r.Image, r.reason))
		}
	}
	return refusals, warnings
}
