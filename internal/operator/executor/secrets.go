package executor

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	api "github.com/outfit/outfit/api/v1alpha1"
)

// Where a stage's container has its Secrets.
const (
	pullSecretsFolder = "/run/outfit/pull"
	pullSecretsVolume = "pull-secrets"
)

// pullSecrets returns a volume with an object's, and their paths. A missing one is left for the stage to report,
// since the kubelet would only wait.
func pullSecrets(owner *api.MirroredImage) (corev1.Volume, string) {
	var sources []corev1.VolumeProjection
	var paths []string
	for _, secret := range owner.Spec.PullSecrets {
		paths = append(paths, pullSecretsFolder+"/"+secret.Name)
		sources = append(sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}, Optional: new(true),
			Items: []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: secret.Name}},
		}})
	}
	return corev1.Volume{Name: pullSecretsVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}}, strings.Join(paths, ",")
}
