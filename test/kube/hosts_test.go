//go:build e2e

package kube

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/kubetest"
	"github.com/outfit/outfit/internal/testutil/labtest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

const (
	oldVersion = "v1.33.4"
	newVersion = "v1.34.3"
	// The hosts are h1, the control plane, and h2.
	controlPlane, worker = 1, 2
)

// realCluster is one that kubeadm has made, from images that Outfit has composed and admitted.
type realCluster struct {
	*testing.T
	folder, registry, kubeconfig string
}

func (c *realCluster) on(host int, script string) clitest.Result {
	c.Helper()
	return labtest.Try(c.T, host, script)
}

func (c *realCluster) kubectl(args ...string) clitest.Result {
	c.Helper()
	return clitest.Execute(c.T, filepath.Join(tools, "kubectl"), append([]string{"--kubeconfig", c.kubeconfig, "--cache-dir", c.folder}, args...)...)
}

func (c *realCluster) apply(manifest string) clitest.Result {
	c.Helper()
	file := filepath.Join(c.folder, "manifest.yaml")
	imagetest.WriteFile(file, []byte(manifest))
	return c.kubectl("apply", "-f", file)
}

const controlPlaneProject = `outfit: 1
name: control-plane
registries: {%[1]q: {plain_http: true}}
gate:
  registry: %[1]q
  advisories: [advisories]
  waivers: [{image: pause, id: unassessed, until: 2999-01-01, reason: only busybox}]
images:
  pause:
    base: scratch
    matrix: {tag: ["3.10", "3.10.1"]}
    tag: ${matrix:tag}
    copy: [{file: %[2]q, dest: /busybox}]
    # kubeadm's health check runs it with -v.
    config: {entrypoint: [/busybox, sh, -c, '[ "$0" = -v ] || exec /busybox sleep 9999999'], labels: {version: "${matrix:tag}"}}
`

const programImage = `  %[1]s:
    base: scratch
    matrix: {version: [` + oldVersion + `, ` + newVersion + `]}
    tag: ${matrix:version}
    copy: [{file: "${matrix:version}/%[1]s", dest: /bin/%[1]s}, {file: %[2]q, dest: /lib64/ld-linux-x86-64.so.2}]
    config: {env: {PATH: /bin}}
`

func (c *realCluster) composeControlPlane() {
	project := fmt.Sprintf(controlPlaneProject, c.registry, filepath.Join(os.Getenv("LAB_BASE"), "bin/busybox"))
	for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		project += fmt.Sprintf(programImage, program, filepath.Join(os.Getenv("LAB_BASE"), "lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"))
	}
	imagetest.WriteFile(filepath.Join(c.folder, "outfit.yaml"), []byte(project))
	imagetest.WriteFile(filepath.Join(c.folder, "advisories/go.json"), imagetest.Advisory("GO-0000-0001", "Go", "example.com/absent", "1.0.0", "HIGH"))
	imagetest.Check(os.Symlink(oldTools, filepath.Join(c.folder, oldVersion)))
	imagetest.Check(os.Symlink(tools, filepath.Join(c.folder, newVersion)))
	outfit(c.T, c.folder, nil, "mirror").Exits(0)
}

// setUpHost takes the host's number, the other's, and the registry. etcd and kube-proxy are units, since conda-forge's
// etcd is too old for kubeadm's manifest, and kube-proxy's image would need a distribution. The kernel isn't the
// host's own, so the kubelet is shown the settings that it would make.
const setUpHost = `
mkdir -p /etc/cni/net.d '/etc/containerd/certs.d/%[3]s' /etc/kubernetes/manifests
echo '{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "10.244.%[1]d.0/24", "dataDir": "/run/cni", "routes": [{"dst": "0.0.0.0/0"}]}}]}' >/etc/cni/net.d/10.conflist
echo '[host."http://%[3]s"]' >'/etc/containerd/certs.d/%[3]s/hosts.toml'
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "%[3]s/mirror/pause:3.10"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
registry.config_path = "/etc/containerd/certs.d"
END
cat >/root/shield-kernel <<'END'
ln -sf null /dev/kmsg
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
	file=/run/sysctl-${setting#*/}
	[ -e $file ] || { echo ${setting#*=} >$file; mount --bind $file /proc/sys/${setting%%=*}; }
done
END
unit() { printf '[Service]\nRestart=always\nRestartSec=1\n%%s\n[Unit]\nStartLimitIntervalSec=0\n[Install]\nWantedBy=multi-user.target\n' "$2" >/etc/systemd/system/$1.service; }
unit kubelet 'EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStartPre=sh /root/shield-kernel
ExecStartPre=sysctl -w net.ipv4.ip_forward=1
ExecStartPre=ip route replace 10.244.%[2]d.0/24 via 10.177.0.1%[2]d
ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS'
unit kube-proxy 'ExecStart=/usr/bin/kube-proxy --kubeconfig=/etc/kubernetes/admin.conf --proxy-mode=nftables --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0'
unit etcd 'ExecStart=/usr/bin/etcd --data-dir=/var/lib/etcd'
sysctl -qw net.ipv4.ip_forward=1
systemctl daemon-reload
systemctl restart containerd
systemctl enable -q kubelet
`

const initCluster = `
systemctl enable -q --now etcd
cat >/root/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {taints: []}
timeouts: {kubeletHealthCheck: 1m, controlPlaneComponentHealthCheck: 2m}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: ` + oldVersion + `
imageRepository: %s/mirror
etcd: {external: {endpoints: ["http://127.0.0.1:2379"]}}
dns: {disabled: true}
proxy: {disabled: true}
controllerManager: {extraArgs: [{name: leader-elect, value: "false"}]}
scheduler: {extraArgs: [{name: leader-elect, value: "false"}]}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
oomScoreAdj: 0
maxOpenFiles: 20000
cgroupDriver: cgroupfs
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
fileCheckFrequency: 2s
END
kubeadm init --config /root/kubeadm.yaml --ignore-preflight-errors=ExternalEtcdVersion,Port-10250,Swap,SystemVerification
systemctl enable -q --now kube-proxy
`

func newRealCluster(t *testing.T) *realCluster {
	c := &realCluster{T: t, folder: t.TempDir()}
	c.registry, _ = registrytest.StartDocker(t, kubetest.LabAddress)
	c.kubeconfig = filepath.Join(c.folder, "kubeconfig")
	c.composeControlPlane()
	for _, host := range []int{controlPlane, worker} {
		labtest.Boot(t, host, "containerd")
		clitest.Execute(t, "cp", oldTools+"/kubeadm", oldTools+"/kubelet", oldTools+"/kube-proxy", tools+"/etcd", labtest.Root(t, host)+"/usr/bin/").Exits(0)
		clitest.Execute(t, "ip", "route", "replace", fmt.Sprintf("10.244.%d.0/24", host), "via", fmt.Sprintf("10.177.0.1%d", host)).Exits(0)
		c.on(host, fmt.Sprintf(setUpHost, host, controlPlane+worker-host, c.registry)).Exits(0)
	}
	t.Cleanup(c.explainFailure)
	c.on(controlPlane, fmt.Sprintf(initCluster, c.registry)).Exits(0)
	admin := c.on(controlPlane, "cat /etc/kubernetes/admin.conf").Exits(0).Stdout
	imagetest.WriteFile(c.kubeconfig, []byte(admin))
	join := strings.TrimSpace(c.on(controlPlane, "kubeadm token create --print-join-command").Exits(0).Stdout)
	c.on(worker, join+" --ignore-preflight-errors=Swap,SystemVerification\necho '"+admin+"' >/etc/kubernetes/admin.conf; systemctl enable -q --now kube-proxy").Exits(0)
	c.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "node/h1", "node/h2").Exits(0)
	return c
}

func (c *realCluster) explainFailure() {
	if !c.Failed() {
		return
	}
	c.Log(c.on(controlPlane, "journalctl -u kubelet -u kube-proxy -n 10 --no-pager; tail -n 10 /var/log/pods/*outfit*/*/*.log"))
	c.Log(clitest.Run(c.T, exec.CommandContext(context.Background(), filepath.Join(tools, "kubectl"), "--kubeconfig", c.kubeconfig, "--cache-dir", c.folder, "get", "-A", "-owide", "nodes,pods,jobs,outfit")))
}
