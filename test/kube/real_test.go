//go:build e2e

package kube

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// This one runs alone, since kubeadm gives its health check only 15 seconds.
func TestOnARealClusterPodsRunFromTheMirrorAndComeBackAfterAnUpgrade(t *testing.T) {
	c := newRealCluster(t)
	c.installChart()
	c.runFromTheMirror()
	c.upgradeKubernetes()
	c.switchImage()
}

const chartValues = `
image: %[1]s/outfit:0.1.0
registry: %[1]s/gate
registries: {%[1]q: {plain_http: true}}
gate: {advisories: [flaw.json]}
files: {flaw.json: %[2]q}
executor: job
upgrades: {enabled: true}
replicas: 1
nodeSelector: {kubernetes.io/hostname: h1}
extraArgs: [--poll-interval=2s, --step-timeout=10m]
`

func (c *realCluster) installChart() {
	clitest.Execute(c.T, "make", "-C", repository, "image", "PUBLISH="+c.registry+"/outfit", "PLAIN_HTTP=1", "ADVISORIES="+filepath.Join(c.folder, "advisories")).Exits(0).Says("accepted")
	values := filepath.Join(c.folder, "values.yaml")
	imagetest.WriteFile(values, fmt.Appendf(nil, chartValues, c.registry, imagetest.Advisory("CVE-2030-0001", "Debian:12", "libssl3", "3.0.9", "HIGH")))
	c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: outfit, labels: {pod-security.kubernetes.io/enforce: restricted}}}").Exits(0)
	clitest.Execute(c.T, filepath.Join(tools, "helm"), "--kubeconfig", c.kubeconfig, "install", "outfit", filepath.Join(repository, "deploy/chart"), "-n", "outfit", "-f", values, "--wait", "--timeout=3m").Exits(0)
}

const shop = `
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {outfit.dev/images: enforce, pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: %s/upstream/app:1
          securityContext: {runAsNonRoot: true, runAsUser: 1, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
`

func (c *realCluster) runFromTheMirror() {
	layout, upstream := imagetest.Layout(c.TempDir()), registrytest.Plain(c.registry, "upstream/app")
	busybox := imagetest.Must(os.ReadFile(filepath.Join(os.Getenv("LAB_BASE"), "bin/busybox")))
	app := layout.Image("amd64", v1.ImageConfig{Entrypoint: []string{"/sleep", "9999999"}}, imagetest.Gzip(imagetest.Tar(append(imagetest.Debian("libssl3 3.0.9"), "sleep="+string(busybox))...)))
	imagetest.Check(oras.CopyGraph(c.Context(), oci.NewStorageFromFS(os.DirFS(string(layout))), upstream, app, oras.DefaultCopyGraphOptions))
	imagetest.Check(upstream.Tag(c.Context(), app, "1"))
	project := c.TempDir()
	imagetest.WriteFile(filepath.Join(project, "outfit.yaml"), fmt.Appendf(nil, "outfit: 1\nname: shop\nregistries: {%[1]q: {plain_http: true}}\nimages: {app: '%[1]s/upstream/app:1'}\n", c.registry))
	c.apply(strings.Split(shop, "---")[0]).Exits(0)
	c.apply(outfit(c.T, project, nil, "render", "--kubernetes", "--namespace", "shop").Exits(0).Stdout).Exits(0)
	c.kubectl("wait", "-n", "shop", "--for=condition=Ready", "--timeout=3m", "mirroredimage/app").Exits(0)
	c.Log(c.kubectl("get", "-n", "shop", "mirroredimages").Exits(0).Says("1/1", "1 digest served"))
	c.kubectl("get", "-n", "shop", "events").Says("job/app-prepare-", "job/app-promotion-", "Job completed")

	c.apply(fmt.Sprintf(shop, c.registry)).Exits(0)
	c.awaitApp()
	mirrored := c.registry + "/gate/mirror/shop/app@" + app.Digest.String()
	c.kubectl("get", "-n", "shop", "pods", "-l", "app=app", "-o", "jsonpath={.items[0].spec.containers[0].image} {.items[0].status.containerStatuses[0].imageID}").Says(mirrored + " " + mirrored)
	unadmitted := strings.NewReplacer("name: app,", "name: other,", "app: app", "app: other", "app:1", "app:2").Replace(fmt.Sprintf(shop, c.registry))
	c.apply(unadmitted).Exits(0)
	clitest.Eventually(c.T, func() string {
		said := c.kubectl("get", "-n", "shop", "deployment/other", "-o", "jsonpath={.status.conditions}").Stdout
		return unless(strings.Contains(said, "upstream/app:2 isn't admitted"), "the other Deployment has %s", said)
	})
	c.kubectl("delete", "-n", "shop", "deployment/other").Exits(0)
}

func (c *realCluster) awaitApp() {
	c.Helper()
	clitest.Eventually(c.T, func() string {
		pods := c.kubectl("get", "-n", "shop", "pods", "-l", "app=app").Stdout
		return unless(len(regexp.MustCompile(`1/1 +Running`).FindAllString(pods, -1)) == 2, "the app has\n%s", pods)
	})
}

func (c *realCluster) cluster(args ...string) clitest.Result {
	c.Helper()
	return outfit(c.T, c.TempDir(), []string{"KUBECONFIG=" + c.kubeconfig}, append([]string{"cluster"}, args...)...)
}

func (c *realCluster) upgradeKubernetes() {
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(tools)))
	server.Listener = imagetest.Must(new(net.ListenConfig).Listen(c.Context(), "tcp", kubetest.LabAddress+":0"))
	server.Start()
	defer server.Close()
	var components string
	for _, program := range []string{"kubeadm", "kubelet"} {
		components += fmt.Sprintf("- {url: '%s/%s', hash: '%s', install_path: /usr/bin/%[2]s}\n", server.URL, program, digest.FromBytes(imagetest.Must(os.ReadFile(filepath.Join(tools, program)))))
	}
	file := filepath.Join(c.folder, "components.yaml")
	imagetest.WriteFile(file, []byte(components))
	c.apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app, namespace: shop}, spec: {minAvailable: 1, selector: {matchLabels: {app: app}}}}").Exits(0)
	c.cluster("kubeadm", "--set-arg", "profiling=false", "--yes").Exits(0)

	c.cluster("upgrade", "--kubernetes", newVersion, "--components", file, "--yes").Exits(0).Says(oldVersion+" -> "+newVersion, "upgrading h1", "upgrading h2", "Every node is up to date.")
	c.kubectl("get", "nodes", "-o", "jsonpath={range .items[*]}{.status.nodeInfo.kubeletVersion}{.spec.unschedulable};{end}").Says(newVersion + ";" + newVersion + ";")
	c.cluster("status").Exits(0).Says("control plane:      "+newVersion, "none is under way").Lacks("outdated")
	c.on(controlPlane, "cat /etc/kubernetes/manifests/kube-apiserver.yaml").Says("--profiling=false", "/mirror/kube-apiserver:"+newVersion)
	c.awaitApp()
}

// switchImage really reboots the worker. The control plane is said to have the image, to spare its minutes.
func (c *realCluster) switchImage() {
	c.kubectl("annotate", "node/h1", "outfit.dev/image=example.com/os:2.3.0").Exits(0)
	c.cluster("upgrade", "--image", "v2.3.0", "--reference", "example.com/os:2.3.0", "--image-command", "echo >>/switched-to", "--yes", "--no-wait").Exits(0)
	clitest.Eventually(c.T, func() string { return unless(c.on(worker, "true").Code != 0, "the worker is still up") })
	labtest.Reboot(c.T, worker)
	c.kubectl("wait", "--for=condition=Outdated=false", "--timeout=4m", "nodeversion/cluster").Exits(0)
	if switched := c.on(worker, "cat /switched-to").Stdout; switched != "example.com/os:2.3.0\n" {
		c.Errorf("the worker was switched to %q", switched)
	}
	c.cluster("status").Exits(0).Says(newVersion + "  v2.3.0  up-to-date\n").Lacks("cordoned")
	c.awaitApp()
}
