// Package kubenode is a node's step of a cluster's upgrade. It runs in a privileged pod, and can be run again from any point.
package kubenode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/durable"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/host"
	"github.com/outfit/outfit/internal/tail"
	"github.com/outfit/outfit/internal/upgrade"
	"github.com/outfit/outfit/internal/version"
)

const (
	// keptFolder outlasts a reboot, and bootFolder doesn't.
	keptFolder = "/var/lib/outfit-upgrade"
	bootFolder = "/run/outfit-upgrade"
	// interrupted has the Job start another pod, which a failure doesn't.
	interrupted = 128 + int(syscall.SIGTERM)
)

// Main takes over the machine that the pod runs on, does a step, and returns an exit code.
func Main(ctx context.Context, encoded string) int {
	var step upgrade.Step
	err := json.Unmarshal([]byte(encoded), &step)
	// The pod shares the machine's processes, so the first one's root is the machine's, with all its mounts.
	if err == nil && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		err = errors.New("this is for the operator's Jobs, and isn't run by hand")
	} else if err == nil {
		err = errors.Join(syscall.Chroot("/proc/1/root"), os.Chdir("/"))
	}
	if err == nil {
		err = Node{Enter: []string{"nsenter", "--target=1", "--mount", "--uts", "--ipc", "--net", "--root", "--wd", "--"}, Log: os.Stdout}.Do(ctx, step)
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return interrupted
	default:
		fmt.Println("error:", err)
		return int(fault.Failed)
	}
}

// Node is the machine.
type Node struct {
	host.Host
	// Enter goes before each command, and takes it into the machine's namespaces.
	Enter []string
	Log   io.Writer

	env []string
}

// Do checks or upgrades the node.
func (n Node) Do(ctx context.Context, step upgrade.Step) error {
	if err := errors.Join(os.MkdirAll(n.Real(keptFolder), 0o700), os.MkdirAll(n.Real(bootFolder), 0o700)); err != nil {
		return err
	}
	lock, err := durable.Await(ctx, durable.TryLock, n.Real(bootFolder+"/lock"), func() { n.say("waiting for an earlier step to end") })
	if err != nil {
		return err
	}
	defer lock.Close()
	if step.Kubernetes != "" && !n.hasSwitched(step) {
		if err := n.doKubernetes(ctx, step); err != nil {
			return err
		}
	}
	switch {
	case step.Image == "":
		return nil
	case step.Check:
		return n.checkImage(ctx, step)
	default:
		return n.switchImage(ctx, step)
	}
}

func (n Node) doKubernetes(ctx context.Context, step upgrade.Step) error {
	files, err := n.stage(ctx, step.Components)
	if err != nil {
		return err
	}
	kubeadm, err := n.checkPrograms(ctx, files, step.Kubernetes)
	if err != nil {
		return err
	} else if step.Check {
		return n.checkControlPlane(ctx, kubeadm, step)
	}
	// The new kubeadm runs where it lies. Nothing is installed until it has succeeded, so that no restart
	// can put a kubelet ahead of its control plane.
	command := []string{kubeadm, "upgrade", "node"}
	if step.First {
		command = append([]string{kubeadm, "upgrade", "apply", step.Kubernetes, "--yes"}, preflightFlags(step)...)
	}
	// Cut short, kubeadm would leave the control plane half swapped.
	n.env = n.controlPlaneProxies()
	if _, err := n.run(context.WithoutCancel(ctx), command...); err != nil {
		return err
	}
	for _, f := range files {
		if err := f.install(); err != nil {
			return err
		}
	}
	for _, command := range [][]string{{"systemctl", "daemon-reload"}, {"systemctl", "restart", "kubelet"}} {
		if _, err := n.run(ctx, command...); err != nil {
			return err
		}
	}
	return os.RemoveAll(n.Real(stagingFolder))
}

var proxyPattern = regexp.MustCompile(`(?m)^\s*- name: (\w+_(?:proxy|PROXY))\n\s*value: ["']?(.*?)["']?$`)

// controlPlaneProxies puts the API server's in place of the Job's, since kubeadm writes its own into the manifests.
func (n Node) controlPlaneProxies() []string {
	env := []string{"HTTPS_PROXY=", "HTTP_PROXY=", "NO_PROXY="}
	manifest, _ := os.ReadFile(n.Real("/etc/kubernetes/manifests/kube-apiserver.yaml")) // a worker has none
	for _, variable := range proxyPattern.FindAllStringSubmatch(string(manifest), -1) {
		env = append(env, variable[1]+"="+variable[2])
	}
	return env
}

// checkPrograms returns the kubeadm to run, once that and the kubelet have told the right version.
func (n Node) checkPrograms(ctx context.Context, files []staged, wanted string) (kubeadm string, _ error) {
	for _, command := range [][]string{{"kubelet", "--version"}, {"kubeadm", "version", "--output=short"}} {
		program := command[0]
		at := slices.IndexFunc(files, func(f staged) bool { return filepath.Base(f.to) == program && f.mode.IsRegular() })
		if at < 0 {
			return "", fmt.Errorf("the components have no %s for this node", program)
		}
		kubeadm, command[0] = files[at].from, files[at].from
		said, err := n.run(ctx, command...)
		if err != nil {
			return "", err
		}
		has, hasErr := version.Parse(said[strings.LastIndexAny(said, " \n")+1:])
		if target, err := version.Parse(wanted); err != nil || hasErr != nil || upgrade.Compare(has, target) != 0 {
			return "", fmt.Errorf("the components' %s says %q, and the target is %s", program, said, wanted)
		}
	}
	return kubeadm, nil
}

func preflightFlags(step upgrade.Step) []string {
	if step.WithoutDNS {
		return []string{"--ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration"}
	}
	return nil
}

// checkControlPlane pulls its images, and hears kubeadm's own objections before anything is drained.
func (n Node) checkControlPlane(ctx context.Context, kubeadm string, step upgrade.Step) error {
	if step.Configuration == "" {
		return nil
	}
	file := n.Real(bootFolder + "/kubeadm.yaml")
	if err := os.WriteFile(file, []byte(step.Configuration), 0o600); err != nil {
		return err
	}
	_, err := n.run(ctx, kubeadm, "config", "images", "pull", "--config", file)
	if err == nil && step.First {
		_, err = n.run(ctx, append([]string{kubeadm, "upgrade", "plan", step.Kubernetes}, preflightFlags(step)...)...)
	}
	return err
}

func (n Node) say(line string) { _, _ = fmt.Fprintln(n.Log, line) } // a lost line must not stop an upgrade

// run logs a command and its output, and returns the end of that.
func (n Node) run(ctx context.Context, command ...string) (string, error) {
	shown := strings.Join(append([]string{filepath.Base(command[0])}, command[1:]...), " ")
	n.say("+ " + shown)
	var output tail.Buffer
	if err := n.Run(ctx, host.Command{Args: slices.Concat(n.Enter, command), Env: n.env}, io.MultiWriter(n.Log, &output)); err != nil {
		return "", fmt.Errorf("%s: %w", shown, err)
	}
	return output.String(), nil
}
