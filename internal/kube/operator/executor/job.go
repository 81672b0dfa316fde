package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/kube/operator/jobs"
	"github.com/outfit/outfit/internal/kube/operator/lifecycle"
	"github.com/outfit/outfit/internal/kube/operator/stage"
)

const (
	nonRoot     = 65532
	loginFolder = "/run/outfit/registry"
)

// Jobs is the Kind that runs attempts as Kubernetes Jobs.
type Jobs struct {
	jobs.Settings
	Deadline time.Duration
	// RegistrySecret has the login for the gate's registry, in each object's namespace.
	RegistrySecret string
	// Flags are those of `outfit stage` that say how registries are reached.
	Flags []string
	Live  client.Reader
}

// New implements Kind.
func (Jobs) New() client.Object { return &batchv1.Job{} }

// NewList implements Kind.
func (Jobs) NewList() client.ObjectList { return &batchv1.JobList{} }

// Build implements Kind. The pod meets the restricted security standard, and gets no token.
func (k Jobs) Build(owner *api.MirroredImage, name string, task stage.Task) (client.Object, error) {
	args := slices.Concat([]string{"stage", string(task.Kind), "--report=" + corev1.TerminationMessagePathDefault}, k.Flags)
	for _, p := range task.Parameters() {
		args = append(args, "--"+p.Name+"="+p.Value)
	}
	pod := k.Pod("outfit", args)
	container := &pod.Containers[0]
	mount := func(volume corev1.Volume, path string) {
		pod.Volumes = append(pod.Volumes, volume)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: path})
	}
	mount(corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}, "/tmp")
	if volume, paths := projected(pullSecretsOf(owner, task)); paths != "" {
		mount(volume, pullSecretsFolder)
		container.Args = append(container.Args, "--pull-secrets="+paths)
	}
	container.Env = append(container.Env, corev1.EnvVar{Name: "DOCKER_CONFIG", Value: loginFolder})
	if k.RegistrySecret != "" {
		mount(corev1.Volume{
			Name: "registry",
			VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
				SecretName: k.RegistrySecret,
				Optional:   new(true),
				Items:      []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: "config.json"}},
			}},
		}, loginFolder)
	}
	container.Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("100m"),
		corev1.ResourceMemory: resource.MustParse("64Mi"),
	}
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")}
	container.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		RunAsUser:                new(int64(nonRoot)),
		RunAsGroup:               new(int64(nonRoot)),
		ReadOnlyRootFilesystem:   new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	return &batchv1.Job{
		ObjectMeta: metadataOf(owner, name, task.Kind),
		Spec: batchv1.JobSpec{
			BackoffLimit:          new(int32(0)),
			ActiveDeadlineSeconds: new(int64(k.Deadline.Seconds())),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(owner, task.Kind)},
				Spec:       pod,
			},
		},
	}, nil
}

// Read implements Kind.
func (k Jobs) Read(ctx context.Context, work client.Object) (lifecycle.Work, error) {
	job, is := work.(*batchv1.Job)
	if !is {
		return lifecycle.Work{}, fmt.Errorf("%s is not a Job", work.GetName())
	}
	switch state, err := jobs.StateOf(ctx, k.Live, job); {
	case err != nil || !state.Ended:
		return lifecycle.Work{Hindrance: state.Hindrance}, err
	case state.Succeeded:
		return lifecycle.Work{Outcome: &stage.Outcome{Result: stage.Succeeded}}, nil
	case state.Disrupted:
		return lifecycle.Work{Outcome: &stage.Outcome{Result: stage.Unavailable, Message: stage.Brief(state.Message)}}, nil
	default:
		return lifecycle.Work{Outcome: new(stage.ParseFailure(state.Message))}, nil
	}
}
