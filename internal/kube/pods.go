package kube

import (
	"fmt"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/oci"
)

// ImageUse is one place where a pod names an image.
type ImageUse struct {
	// Pointer is the field's JSON pointer. Container is empty for a volume.
	Pointer, Container, Image string
}

// ImagesOf returns the images of all of a pod's containers and volumes.
func ImagesOf(pod *corev1.Pod) (uses []ImageUse) {
	for i, c := range pod.Spec.InitContainers {
		uses = append(uses, ImageUse{fmt.Sprintf("/spec/initContainers/%d/image", i), c.Name, c.Image})
	}
	for i, c := range pod.Spec.Containers {
		uses = append(uses, ImageUse{fmt.Sprintf("/spec/containers/%d/image", i), c.Name, c.Image})
	}
	for i, c := range pod.Spec.EphemeralContainers {
		uses = append(uses, ImageUse{fmt.Sprintf("/spec/ephemeralContainers/%d/image", i), c.Name, c.Image})
	}
	for i, v := range pod.Spec.Volumes {
		if v.Image != nil {
			uses = append(uses, ImageUse{fmt.Sprintf("/spec/volumes/%d/image/reference", i), "", v.Image.Reference})
		}
	}
	return uses
}

// HasEnded reports whether a pod will run nothing more.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Names reports whether a reference to a MirroredImage's repository means one of its digests. A digest outweighs a tag.
func Names(source oci.Source, d api.DigestStatus) bool {
	if source.Digest != "" {
		return source.Digest.String() == d.Digest
	}
	return source.Tag == d.Tag || source.Tag == oci.KeepTag(digest.Digest(d.Digest))
}
