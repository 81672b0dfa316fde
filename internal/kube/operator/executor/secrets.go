package executor

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

// Where a stage's container has its Secrets.
const (
	pullSecretsFolder = "/run/outfit/pull"
	pullSecretsVolume = "pull-secrets"
)

// pullSecretsOf names the pull secrets that a task is given. Only a prepare contacts upstream.
func pullSecretsOf(owner *api.MirroredImage, task stage.Task) (names []string) {
	if task.Kind == stage.Prepare {
		for _, secret := range owner.Spec.PullSecrets {
			names = append(names, secret.Name)
		}
	}
	return names
}

// projected returns a volume with pull secrets, and their paths. A missing one is left for the stage to report,
// since the kubelet would only wait.
func projected(secrets []string) (corev1.Volume, string) {
	var sources []corev1.VolumeProjection
	var paths []string
	for _, name := range secrets {
		paths = append(paths, pullSecretsFolder+"/"+name)
		sources = append(sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: name},
			Optional:             new(true),
			Items:                []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: name}},
		}})
	}
	return corev1.Volume{
		Name:         pullSecretsVolume,
		VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}},
	}, strings.Join(paths, ",")
}
