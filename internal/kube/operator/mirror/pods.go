package mirror

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/oci"
)

const repositoryIndex = "outfit.repository"

// SlimPod is the cache's transform. It leaves of a pod only a container for each image, pinned to what it really runs.
func SlimPod(object any) (any, error) {
	pod, is := object.(*corev1.Pod)
	if !is {
		return object, nil
	}
	slim := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	if kube.HasEnded(pod) {
		return slim, nil
	}
	running := map[string]string{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		_, running[status.Name], _ = strings.Cut(status.ImageID, "@")
	}
	for _, use := range kube.ImagesOf(pod) {
		if id := running[use.Container]; id != "" && !strings.Contains(use.Image, "@") {
			use.Image += "@" + id
		}
		slim.Spec.Containers = append(slim.Spec.Containers, corev1.Container{Image: use.Image})
	}
	return slim, nil
}

func sourcesOf(pod *corev1.Pod) (sources []oci.Source) {
	for _, container := range pod.Spec.Containers {
		if source, err := oci.ParseReference(container.Image); err == nil {
			sources = append(sources, source)
		}
	}
	return sources
}

func indexPods(ctx context.Context, indexer client.FieldIndexer, registry string) error {
	return indexer.IndexField(ctx, &corev1.Pod{}, repositoryIndex, func(object client.Object) (repositories []string) {
		if pod, is := object.(*corev1.Pod); is {
			for _, source := range sourcesOf(pod) {
				if strings.HasPrefix(source.Location, registry+"/mirror/") {
					repositories = append(repositories, source.Location)
				}
			}
		}
		return repositories
	})
}

// usersOf names, for each digest that has left the spec, a pod in any namespace that runs it from the mirror.
func (r *reconciler) usersOf(ctx context.Context, object *api.MirroredImage, repository string) (map[string]string, error) {
	users := map[string]string{}
	leaving := slices.DeleteFunc(slices.Clone(object.Status.Digests), func(d api.DigestStatus) bool {
		return object.DeletionTimestamp == nil && slices.ContainsFunc(object.Spec.Digests, func(wanted api.Digest) bool { return wanted.Digest == d.Digest })
	})
	if len(leaving) == 0 {
		return users, nil
	}
	var pods corev1.PodList
	if err := r.client.List(ctx, &pods, client.MatchingFields{repositoryIndex: repository}); err != nil {
		return nil, err
	}
	for i := range pods.Items {
		name := client.ObjectKeyFromObject(&pods.Items[i]).String()
		for _, source := range sourcesOf(&pods.Items[i]) {
			for _, d := range leaving {
				// The first by name, so that the message stays the same.
				if source.Location == repository && kube.Names(source, d) && (users[d.Digest] == "" || name < users[d.Digest]) {
					users[d.Digest] = name
				}
			}
		}
	}
	return users, nil
}
