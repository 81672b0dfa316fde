//go:build e2e

package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// repeat runs a stand-in until the test ends.
func repeat(t *testing.T, work func(ctx context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var ended sync.WaitGroup
	ended.Go(func() {
		for interrupt.Sleep(ctx, 50*time.Millisecond) == nil {
			work(context.WithoutCancel(ctx))
		}
	})
	t.Cleanup(func() {
		cancel()
		ended.Wait()
	})
}

// setPod reports false if the Job can't have one.
func setPod(ctx context.Context, s *kubetest.Server, job *batchv1.Job, phase corev1.PodPhase, state corev1.ContainerState) bool {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: job.Name, Namespace: job.Namespace, Labels: job.Spec.Template.Labels}, Spec: job.Spec.Template.Spec}
	if s.Get(ctx, client.ObjectKeyFromObject(pod), pod) != nil && s.Create(ctx, pod) != nil {
		return false
	}
	pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: "outfit", Image: pod.Spec.Containers[0].Image, State: state}}
	imagetest.Check(s.Status().Update(ctx, pod))
	return true
}

// denyImage leaves a Job as the kubelet does that can't pull its image.
func denyImage(ctx context.Context, s *kubetest.Server, job *batchv1.Job) {
	if job.Status.Active == 0 && setPod(ctx, s, job, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "401 Unauthorized"}}) {
		job.Status.StartTime, job.Status.Active, job.Status.Ready = new(metav1.Now()), 1, new(int32(0))
		imagetest.Check(client.IgnoreNotFound(s.Status().Update(ctx, job)))
	}
}

// endJob stands in for the kubelet and the Job controller. A failure's message is left in a pod.
func endJob(ctx context.Context, s *kubetest.Server, job *batchv1.Job, failure string) {
	now := metav1.Now()
	kinds := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	if job.Status.StartTime, job.Status.CompletionTime = cmp.Or(job.Status.StartTime, &now), &now; failure != "" {
		kinds, job.Status.CompletionTime = []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}, nil
		if !setPod(ctx, s, job, corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: failure}}) {
			return
		}
	}
	job.Status.Active = 0
	for _, kind := range kinds {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	imagetest.Check(client.IgnoreNotFound(s.Status().Update(ctx, job)))
}

// runContainer runs its real command, with its Secrets as files, and returns the termination message of a failure.
func (w *world) runContainer(ctx context.Context, work client.Object, container corev1.Container, volumes []corev1.Volume) string {
	if _, again := w.ran.LoadOrStore(work.GetName(), true); again {
		w.Errorf("%s ran twice", work.GetName())
	}
	object, owner := w.app(), metav1.GetControllerOf(work)
	imagetest.Check(w.Get(ctx, client.ObjectKeyFromObject(object), object))
	recorded := string(imagetest.Must(yaml.Marshal(object.Status)))
	if labels := work.GetLabels(); owner.UID != object.UID || labels["outfit.dev/mirrored-image"] != "app" || labels["outfit.dev/stage"] != container.Args[1] || !strings.Contains(recorded, "workflowName: "+work.GetName()) {
		w.Errorf("%s has the owner %v and the labels %v, and the status is\n%s", work.GetName(), owner, labels, recorded)
	}
	folder := w.TempDir()
	for _, volume := range volumes {
		for i := 0; volume.Projected != nil && i < len(volume.Projected.Sources); i++ {
			source, secret := volume.Projected.Sources[i].Secret, &corev1.Secret{}
			if w.Get(ctx, types.NamespacedName{Namespace: w.namespace, Name: source.Name}, secret) == nil {
				imagetest.WriteFile(filepath.Join(folder, "pull", source.Items[0].Path), secret.Data[source.Items[0].Key])
			}
		}
	}
	cmd := exec.CommandContext(ctx, filepath.Join(repository, "bin", container.Command[0]))
	for _, arg := range container.Args {
		cmd.Args = append(cmd.Args, strings.NewReplacer("/run/outfit", folder, "/dev/termination-log", folder+"/report").Replace(arg))
	}
	if cmd.Env = []string{"HOME=" + folder, "TMPDIR=" + folder}; cmd.Run() == nil {
		return ""
	}
	return string(imagetest.Must(os.ReadFile(folder + "/report")))
}

func (w *world) runJobs(ctx context.Context) {
	var jobs batchv1.JobList
	imagetest.Check(w.List(ctx, &jobs, client.InNamespace(w.namespace), client.HasLabels{"outfit.dev/stage"}))
	due := slices.DeleteFunc(jobs.Items, func(job batchv1.Job) bool { return len(job.Status.Conditions) > 0 })
	if len(due) > 1 {
		w.Errorf("%s and %s overlap", due[0].Name, due[1].Name)
	}
	for _, job := range due {
		if pod := job.Spec.Template.Spec; job.Spec.ActiveDeadlineSeconds == nil {
			w.Errorf("%s has no deadline", job.Name)
		} else {
			endJob(ctx, w.Server, &job, w.runContainer(ctx, &job, pod.Containers[0], pod.Volumes))
		}
	}
}

// argoObject is what the stand-in for Argo's controller reads of a Workflow or its template.
type argoObject struct {
	Spec struct {
		WorkflowTemplateRef   struct{ Name string }
		ActiveDeadlineSeconds int
		Synchronization       struct{ Mutexes []struct{ Name string } }
		Arguments             struct {
			Parameters []struct {
				Name  string
				Value *string
			}
		}
		Volumes   []corev1.Volume
		Templates []struct{ Container corev1.Container }
	}
	Status struct{ Phase string }
}

func asArgo(object *unstructured.Unstructured) (a argoObject) {
	imagetest.Check(json.Unmarshal(imagetest.Must(object.MarshalJSON()), &a))
	return a
}

func (w *world) workflows(ctx context.Context) []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("argoproj.io/v1alpha1")
	list.SetKind("WorkflowList")
	imagetest.Check(w.List(ctx, list, client.InNamespace(w.namespace)))
	return list.Items
}

func (w *world) runWorkflows(ctx context.Context) {
	for _, object := range w.workflows(ctx) {
		workflow := asArgo(&object)
		if workflow.Status.Phase != "" {
			continue
		}
		stored := w.operator.Chart[slices.IndexFunc(w.operator.Chart, func(o *unstructured.Unstructured) bool { return o.GetName() == workflow.Spec.WorkflowTemplateRef.Name })]
		w.lint(ctx, &object, stored)
		template := asArgo(stored)
		container := template.Spec.Templates[0].Container
		args := strings.Join(container.Args, "\n")
		for _, p := range slices.Concat(workflow.Spec.Arguments.Parameters, template.Spec.Arguments.Parameters) {
			if used := "{{workflow.parameters." + p.Name + "}}"; !strings.Contains(strings.Join(container.Args, ""), used) {
				w.Errorf("%s doesn't use the parameter %s", stored.GetName(), p.Name)
			} else if p.Value != nil {
				args = strings.ReplaceAll(args, used, *p.Value)
			}
		}
		if mutexes := workflow.Spec.Synchronization.Mutexes; strings.Contains(args, "{{") || workflow.Spec.ActiveDeadlineSeconds == 0 || mutexes[0].Name != "outfit-"+string(object.GetOwnerReferences()[0].UID) {
			w.Errorf("%s lacks a parameter, a deadline or its object's mutex: %s", object.GetName(), args)
		}
		container.Args = strings.Split(args, "\n")
		status := "status: {phase: Succeeded}"
		if failure := w.runContainer(ctx, &object, container, workflow.Spec.Volumes); failure != "" {
			status = fmt.Sprintf("status: {phase: Failed, message: %q}", "main: Error (exit code 1): "+failure)
		}
		imagetest.Check(client.IgnoreNotFound(w.Patch(ctx, &object, client.RawPatch(types.MergePatchType, imagetest.Must(yaml.YAMLToJSON([]byte(status)))))))
	}
}

func (w *world) lint(ctx context.Context, objects ...*unstructured.Unstructured) {
	folder := w.TempDir()
	for _, object := range objects {
		imagetest.WriteFile(filepath.Join(folder, object.GetKind()+".yaml"), imagetest.Must(yaml.Marshal(object.Object)))
	}
	if said, err := exec.CommandContext(ctx, kubetest.Tool("argo"), "lint", "--offline", "--strict", folder).CombinedOutput(); err != nil {
		w.Errorf("argo lint: %v\n%s", err, said)
	}
}

func onEachExecutor(t *testing.T, test func(w *world)) {
	t.Parallel()
	for _, executor := range []string{"inline", "job", "argo"} {
		t.Run(executor, func(t *testing.T) {
			w := newWorld(t, values{"executor": executor})
			if standIn := map[string]func(context.Context){"job": w.runJobs, "argo": w.runWorkflows}[executor]; standIn != nil {
				repeat(t, standIn)
			}
			test(w)
		})
	}
}

func TestKilledAfterEveryWriteTheOperatorNeitherRepeatsNorLosesWork(t *testing.T) {
	onEachExecutor(t, func(w *world) {
		// An inline attempt dies with the write that says that it runs, so its successor is spared that.
		resumed := regexp.MustCompile(`"phase":"Running"[^}]*"deferrals"`)
		w.operator.Inject(registrytest.On(kubetest.Writes+".*/(mirroredimages|jobs|workflows)", registrytest.Always, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
			if resumed.Match(bodyOf(r)) {
				next.ServeHTTP(out, r)
			} else {
				w.operator.KillAfterWrite(out, r, next)
			}
		}))
		clean, flawed := w.image("clean"), w.image("flawed")
		w.create(clean+"=1", flawed)
		w.until(func(v view) bool { return v.kstatus == kstatus.FailedStatus && v.of(clean).Served })
		w.expect("mirror", "1", clean)
		w.expect("mirror", flawed, "")
		imagetest.Check(w.Delete(w.Context(), w.app()))
		w.settles(kstatus.NotFoundStatus)
		w.expect("mirror", clean, "")
		w.expect("candidates", flawed, "")
		var jobs batchv1.JobList
		imagetest.Check(w.List(w.Context(), &jobs, client.InNamespace(w.namespace)))
		if left := len(jobs.Items) + len(w.workflows(w.Context())); left > 0 || w.operator.Starts.Load() < 10 {
			w.Errorf("%d pieces of work are left after %d lives", left, w.operator.Starts.Load())
		}
	})
}

func TestPullSecretsAreAwaitedAndAFailureHasItsCause(t *testing.T) {
	onEachExecutor(t, func(w *world) {
		private := w.image("private")
		w.upstream.Inject(new(registrytest.Tokens).Guard)
		w.create(private)
		failed := w.settles(kstatus.FailedStatus, "the object's pullSecrets").of(private).Prepare.WorkflowName
		imagetest.Check(w.patch(w.app(), "spec: {pullSecrets: [{name: login}]}"))
		w.retry(failed)
		w.settles(kstatus.InProgressStatus, "will be tried again: the pull secret login")
		imagetest.Check(w.Create(w.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "login", Namespace: w.namespace}, Type: corev1.SecretTypeDockerConfigJson,
			StringData: map[string]string{corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"username": "user", "password": "secret"}}}`, w.upstream.Host)},
		}))
		w.holds(1)
	})
}

func TestAJobThatCannotPullOutfitsImageSaysSoAndGoesOnOnceItCan(t *testing.T) {
	w := newWorld(t, values{"executor": "job"})
	w.create(w.image("app"))
	var jobs batchv1.JobList
	clitest.Eventually(t, func() string {
		imagetest.Check(w.List(t.Context(), &jobs, client.InNamespace(w.namespace)))
		return unless(len(jobs.Items) > 0, "there is no Job")
	})
	denyImage(t.Context(), w.Server, &jobs.Items[0])
	w.settles(kstatus.InProgressStatus, "its prepare waits: its Job can't pull Outfit's image example.com/outfit:1: 401 Unauthorized")
	repeat(t, w.runJobs)
	w.holds(1)
}

func TestWorkOfAnotherOwnerIsNotAdopted(t *testing.T) {
	w := newWorld(t, values{"executor": "job"})
	repeat(t, w.runJobs)
	w.operator.Inject(registrytest.On("^POST .*/jobs", 1, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		imagetest.Check(w.Put(t.Context(), fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: %s},
			spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`, w.look().Status.Digests[0].Prepare.WorkflowName, w.namespace)))
		next.ServeHTTP(out, r)
	}))
	app := w.image("app")
	w.create(app)
	taken := w.settles(kstatus.FailedStatus, "has another owner").of(app).Prepare.WorkflowName
	w.retry(taken)
	w.holds(1)
	imagetest.Check(w.Get(t.Context(), types.NamespacedName{Namespace: w.namespace, Name: taken}, &batchv1.Job{}))

	// No Job can be made in a namespace that is being deleted.
	imagetest.Check(w.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}))
	polls()
	imagetest.Check(w.Delete(t.Context(), w.app()))
	w.settles(kstatus.NotFoundStatus)
	w.expect("mirror", app, "")
}
