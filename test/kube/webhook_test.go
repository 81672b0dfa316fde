//go:build e2e

package kube

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
)

func TestTheWebhookRewritesRefusesWarnsAndFailsClosed(t *testing.T) {
	// It listens on the Service's port, since there is no kube-proxy to map that.
	w := newWorld(t, values{"webhook": values{"enabled": true}, "extraArgs": []string{"--poll-interval=200ms", "--own-namespace=RELEASE", "--webhook-address=127.0.0.1:443", "--leader-elect"}})
	admin, folder := w.Door(t, ""), t.TempDir()
	kubectl := func(args ...string) clitest.Result {
		return clitest.Execute(t, kubetest.Tool("kubectl"), append([]string{"--kubeconfig", admin.Kubeconfig, "--cache-dir", folder, "-n", w.namespace}, args...)...)
	}
	run := func(name, image string, more ...string) clitest.Result {
		return kubectl(append([]string{"run", name, "--image", image, "-o", "jsonpath={.spec.containers[0].image}"}, more...)...)
	}
	optIn := func(mode, sign string) {
		kubectl("label", "--overwrite", "namespace", w.namespace, "outfit.dev/images="+mode).Exits(0)
		clitest.Eventually(t, func() string {
			r := run("probe", "nginx", "--dry-run=server")
			return unless(strings.Contains(r.String(), sign), "%s", r)
		})
	}
	clean, flawed, upstream := w.image("clean"), w.image("flawed"), w.upstream.Host+"/library/app"
	w.create(clean+"=1", flawed+"=2")
	w.settles(kstatus.FailedStatus)
	run("earlier", "nginx").Exits(0)
	optIn("enforce", "denied the request: the image nginx isn't admitted: no MirroredImage in this namespace lists it")

	admitted := w.mirrored() + "@" + clean
	for _, image := range []string{upstream + ":1", upstream + "@" + clean, upstream + ":2@" + clean, w.mirrored() + ":1", admitted} {
		if got := run("a", image, "--dry-run=server").Exits(0); got.String() != admitted {
			t.Errorf("%s became %s", image, got)
		}
	}
	run("a", upstream+":2").Exits(1).Says("is rejected: CVE-2030-0001")
	for _, image := range []string{upstream, w.mirrored() + "@" + absent, w.mirror.Host + "/candidates/" + w.namespace + "/app@" + clean} {
		run("a", image).Exits(1).Says("isn't admitted")
	}
	run("a", "example.com/outfit:1", "--dry-run=server").Exits(0).Says("example.com/outfit:1")

	file := filepath.Join(folder, "pod.yaml")
	imagetest.WriteFile(file, []byte(pod(w.namespace, "all", fmt.Sprintf("initContainers: [{name: i, image: '%s:1'}], containers: [{name: c, image: '%[1]s:1'}]", upstream))))
	kubectl("create", "-f", file).Exits(0)
	kubectl("debug", "all", "--profile=general", "--image", upstream+":1").Exits(0)
	kubectl("debug", "all", "--profile=general", "--image", "busybox").Exits(1).Says("isn't admitted")
	kubectl("get", "pod/all", "-o", "jsonpath={..image}").Says(admitted + " " + admitted + " " + admitted)
	kubectl("set", "image", "pod/all", "c=nginx").Exits(1).Says("isn't admitted")
	kubectl("debug", "earlier", "--profile=general", "--image", upstream+":1").Exits(0)
	kubectl("get", "pod/earlier", "-o", "jsonpath={..image}").Says("nginx", admitted)

	w.advise("CVE-2030-0002", "clean", "HIGH")
	clitest.Eventually(t, func() string {
		r := run("a", upstream+":1", "--dry-run=server").Exits(0)
		return unless(strings.Contains(r.Stderr, "Warning: the image "+admitted+" stays served, but would now be refused: CVE-2030-0002"), "%s", r)
	})
	optIn("warn", "Warning: the image nginx isn't admitted")
	run("a", upstream+":1", "--dry-run=server").Exits(0).Says(admitted)
	optIn("misspelt", "denied the request")

	w.renewCertificate()
	clitest.Eventually(t, func() string {
		return unless(run("a", upstream+":1", "--dry-run=server").Code == 0, "the new certificate isn't trusted")
	})
	w.operator.Stop()
	run("a", upstream+":1").Exits(1).Says("failed calling webhook")
	kubectl("label", "pod/earlier", "still=works").Exits(0)
}

// The chart's selector and the webhook each make the exemption, so each is tried without the other.
func TestKubeSystemAndTheOperatorsNamespaceAreExemptFromTheWebhook(t *testing.T) {
	t.Parallel()
	// With no watchNamespace, its webhooks would reach every other test on the shared server.
	s := kubetest.Start(t, repository, kubetest.Tool("kube-apiserver"))
	imagetest.Check(s.Put(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"))
	run := func(namespace string) error {
		return s.Create(t.Context(), kubetest.Objects([]byte(pod(namespace, "a", "containers: [{name: a, image: nginx}]")))[0], client.DryRunAll)
	}
	refusesButForTheExempt := func(namespace, reason string) {
		t.Helper()
		clitest.Eventually(t, func() string {
			err := run(namespace)
			return unless(err != nil && strings.Contains(err.Error(), reason), "a pod in %s got %v, want %q", namespace, err, reason)
		})
		for _, exempt := range []string{"kube-system", "outfit"} {
			if err := run(exempt); err != nil {
				t.Errorf("a pod in %s got %v", exempt, err)
			}
		}
	}
	setInEachWebhook := func(field, value string) {
		for object, hooks := range map[client.Object]int{&admissionv1.MutatingWebhookConfiguration{}: 1, &admissionv1.ValidatingWebhookConfiguration{}: 2} {
			object.SetName("outfit-operator")
			for i := range hooks {
				change := fmt.Appendf(nil, `[{"op": "replace", "path": "/webhooks/%d/%s", "value": %s}]`, i, field, value)
				imagetest.Check(s.Patch(t.Context(), object, client.RawPatch(types.JSONPatchType, change)))
			}
		}
	}
	s.Install(t, "outfit", "{image: outfit, registry: r.example, gate: {advisories: []}, extraArgs: [--own-namespace=outfit, --webhook-address=127.0.0.1:9443]}", func(*kubetest.Operator) {
		setInEachWebhook("clientConfig/service/port", "9443")            // another test has 443
		for _, name := range []string{"kube-system", "outfit", "shop"} { // once the last label is seen, all are
			optIn := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"outfit.dev/images": "enforce"}}}`))
			imagetest.Check(s.Patch(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, optIn))
		}
		// The operator isn't running yet, so only the selector can let a pod pass.
		refusesButForTheExempt("shop", "failed calling webhook")
	})
	const unadmitted = "the image nginx isn't admitted"
	refusesButForTheExempt("shop", unadmitted)
	setInEachWebhook("namespaceSelector", "{}")
	refusesButForTheExempt("default", unadmitted)
}

// renewCertificate puts one in place that is in its last third.
func (w *world) renewCertificate() {
	name := w.release + "-operator"
	old, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: name + "." + w.release + ".svc", MaxAge: 48 * time.Hour})
	imagetest.Check(err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: w.release}, Data: map[string][]byte{"tls.crt": old, "tls.key": key}}
	imagetest.Check(w.Update(w.Context(), secret))
	clitest.Eventually(w.T, func() string {
		var hooks admissionv1.ValidatingWebhookConfiguration
		imagetest.Check(w.Get(w.Context(), client.ObjectKeyFromObject(secret), secret))
		imagetest.Check(w.Get(w.Context(), client.ObjectKey{Name: name}, &hooks))
		return unless(bytes.Equal(hooks.Webhooks[1].ClientConfig.CABundle, append(secret.Data["tls.crt"], old...)), "the certificate isn't renewed, with the old one still trusted")
	})
}

func TestTheChartGrantsNoPrivilegeUnlessUpgradesAreOn(t *testing.T) {
	t.Parallel()
	const values = "{image: a, registry: r.example, executor: job, upgrades: {enabled: %v}, webhook: {enabled: %[1]v}}"
	off, on := string(sharedServer().Chart(t.Context(), "outfit", fmt.Sprintf(values, false))), string(sharedServer().Chart(t.Context(), "outfit", fmt.Sprintf(values, true)))
	for _, right := range []string{"[nodes]", "pods/eviction", "kube-system", "--upgrades", "[secrets]"} {
		if strings.Contains(off, right) || !strings.Contains(on, right) {
			t.Errorf("%s doesn't follow the values", right)
		}
	}
	clitest.Execute(t, kubetest.Tool("helm"), "template", filepath.Join(repository, "deploy/chart"), "--set", "image=a,registry=b,webhok.enabled=false").Exits(1).Says("webhok")
}
