// Package nodeupgrade is a node's step of a cluster's upgrade. It runs in a privileged pod, and can be run
// again from any point.
package nodeupgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/node/host"
)

const (
	// persistentFolder outlasts a reboot, and bootFolder doesn't.
	persistentFolder = "/var/lib/outfit-upgrade"
	bootFolder       = "/run/outfit-upgrade"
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
		err = Node{
			Enter: []string{"nsenter", "--target=1", "--mount", "--uts", "--ipc", "--net", "--root", "--wd", "--"},
			Log:   os.Stdout,
		}.Do(ctx, step)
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
	if err := errors.Join(os.MkdirAll(n.Real(persistentFolder), 0o700), os.MkdirAll(n.Real(bootFolder), 0o700)); err != nil {
		return err
	}
	lock, err := atomicfile.Await(ctx, atomicfile.TryLock, n.Real(bootFolder+"/lock"), func() {
		n.say("waiting for an earlier step to end")
	})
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

func (n Node) say(line string) { _, _ = fmt.Fprintln(n.Log, line) } // a lost line must not stop an upgrade

// run logs a command and its output, and returns the end of that.
func (n Node) run(ctx context.Context, command ...string) (string, error) {
	shown := strings.Join(append([]string{filepath.Base(command[0])}, command[1:]...), " ")
	n.say("+ " + shown)
	var output tail.Buffer
	if err := n.Run(ctx, host.Command{Args: slices.Concat(n.Enter, command), Env: n.env},
		io.MultiWriter(n.Log, &output)); err != nil {
		return "", fmt.Errorf("%s: %w", shown, err)
	}
	return output.String(), nil
}
