package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

var argoVersion = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}

// disrupted is what Argo and the kubelet say of a pod that was taken away.
var disrupted = regexp.MustCompile(`^(pod deleted|The node was low on resource|Pod was terminated in response to imminent node shutdown)`)

// Workflows is the Kind that runs attempts as Argo Workflows.
type Workflows struct {
	// Templates names each stage's WorkflowTemplate, which is in the object's namespace.
	Templates map[stage.Kind]string
	Deadline  time.Duration
}

// workflow has the few fields that Outfit sets. Argo's own types would bring its whole module.
type workflow struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		Template  named `json:"workflowTemplateRef"`
		Deadline  int64 `json:"activeDeadlineSeconds"`
		Arguments struct {
			Parameters []parameter `json:"parameters"`
		} `json:"arguments"`
		Synchronization struct {
			Mutexes []named `json:"mutexes"`
		} `json:"synchronization"`
		Volumes []corev1.Volume `json:"volumes,omitempty"`
	} `json:"spec"`
}

type named struct {
	Name string `json:"name"`
}

type parameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// New implements Kind.
func (Workflows) New() client.Object {
	work := &unstructured.Unstructured{}
	work.SetGroupVersionKind(argoVersion.WithKind("Workflow"))
	return work
}

// NewList implements Kind.
func (Workflows) NewList() client.ObjectList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(argoVersion.WithKind("WorkflowList"))
	return list
}

// Build implements Kind.
func (k Workflows) Build(owner *api.MirroredImage, name string, task stage.Task) (client.Object, error) {
	w := workflow{
		TypeMeta: metav1.TypeMeta{APIVersion: argoVersion.String(), Kind: "Workflow"},
		Metadata: metadataOf(owner, name, task.Kind),
	}
	w.Spec.Template.Name = k.Templates[task.Kind]
	w.Spec.Deadline = int64(k.Deadline.Seconds())
	w.Spec.Synchronization.Mutexes = []named{{"outfit-" + string(owner.UID)}}
	for _, p := range task.Parameters() {
		w.Spec.Arguments.Parameters = append(w.Spec.Arguments.Parameters, parameter(p))
	}
	if volume, paths := projected(pullSecretsOf(owner, task)); paths != "" {
		w.Spec.Volumes = []corev1.Volume{volume}
		w.Spec.Arguments.Parameters = append(w.Spec.Arguments.Parameters, parameter{"pull-secrets", paths})
	}
	data, err := json.Marshal(w)
	if err != nil {
		return nil, err
	}
	work := &unstructured.Unstructured{}
	return work, work.UnmarshalJSON(data)
}

// Read implements Kind.
func (k Workflows) Read(_ context.Context, work client.Object) (lifecycle.Work, error) {
	w, is := work.(*unstructured.Unstructured)
	if !is {
		return lifecycle.Work{}, fmt.Errorf("%s is not a Workflow", work.GetName())
	}
	return lifecycle.Work{Outcome: k.outcomeOf(w)}, nil
}

// outcomeOf returns nil for a Workflow that hasn't ended.
func (k Workflows) outcomeOf(w *unstructured.Unstructured) *stage.Outcome {
	phase, _, _ := unstructured.NestedString(w.Object, "status", "phase") // a new one has no status
	message, _, _ := unstructured.NestedString(w.Object, "status", "message")
	switch {
	case phase == "Succeeded":
		return &stage.Outcome{Result: stage.Succeeded}
	case (phase == "Failed" || phase == "Error") && disrupted.MatchString(message):
		return &stage.Outcome{Result: stage.Unavailable, Message: stage.Brief(message)}
	case phase == "Failed" || phase == "Error":
		return new(stage.ParseFailure(cmp.Or(message, "its Workflow ended as "+phase)))
	case phase == "" && time.Since(w.GetCreationTimestamp().Time) > k.Deadline:
		return &stage.Outcome{Result: stage.Failed, Message: "no Argo controller took its Workflow up before the deadline"}
	default:
		return nil
	}
}
