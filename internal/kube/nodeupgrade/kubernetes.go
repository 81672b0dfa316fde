package nodeupgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/kube/upgrade"
)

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

// controlPlaneProxies returns the API server's proxy settings, to replace the Job's: kubeadm writes its
// own environment into the manifests.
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
		kubeadm = files[at].from
		command[0] = files[at].from
		output, err := n.run(ctx, command...)
		if err != nil {
			return "", err
		}
		has, hasErr := version.Parse(output[strings.LastIndexAny(output, " \n")+1:])
		if target, err := version.Parse(wanted); err != nil || hasErr != nil || upgrade.Compare(has, target) != 0 {
			return "", fmt.Errorf("the components' %s says %q, and the target is %s", program, output, wanted)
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

// checkControlPlane pulls the control plane's images and runs kubeadm's preflight checks, before anything
// is drained.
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
