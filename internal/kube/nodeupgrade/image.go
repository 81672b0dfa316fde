package nodeupgrade

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/kube/upgrade"
	"github.com/outfit/outfit/internal/node/host"
)

// Both markers hold the name of the Job that switched the image. If only the persistent one exists, the
// node has rebooted since.
const (
	persistentMarker = persistentFolder + "/switched"
	bootMarker       = bootFolder + "/switched"
)

func (n Node) markerMatches(file string, step upgrade.Step) bool {
	job, err := os.ReadFile(n.Real(file))
	return err == nil && string(job) == step.Job
}

func (n Node) hasSwitched(step upgrade.Step) bool { return n.markerMatches(persistentMarker, step) }

var firstWord = regexp.MustCompile(`^[\w./-]+\s`)

// checkImage checks that the image can be pulled. With a custom command it only checks that the program
// exists, since the reference may mean anything.
func (n Node) checkImage(ctx context.Context, step upgrade.Step) error {
	program := append(slices.Clone(step.ImageCommand), "bootc")[0]
	if c := step.ImageCommand; len(c) > 2 && c[0] == "sh" && c[1] == "-c" {
		program = cmp.Or(strings.TrimSpace(firstWord.FindString(c[2])), program)
	}
	if _, err := n.run(ctx, "sh", "-c", `command -v "$0"`, program); err != nil {
		return fmt.Errorf("the node has no %s to switch its image with", program)
	} else if len(step.ImageCommand) > 0 {
		return nil
	}
	inspect := []string{"skopeo", "inspect", "--no-tags", "--format={{.Digest}}", "docker://" + step.Image}
	for _, logins := range []string{"/run/ostree/auth.json", "/etc/ostree/auth.json", "/usr/lib/ostree/auth.json"} {
		if _, err := os.Stat(n.Real(logins)); err == nil {
			inspect = append(inspect, "--authfile="+logins)
			break
		}
	}
	_, err := n.run(ctx, inspect...)
	return err
}

// switchImage ends by rebooting the node. The Job's next pod then finds that the reboot has happened.
func (n Node) switchImage(ctx context.Context, step upgrade.Step) error {
	if n.hasSwitched(step) && !n.markerMatches(bootMarker, step) {
		return n.checkBooted(ctx, step)
	}
	if !n.hasSwitched(step) {
		if len(step.ImageCommand) == 0 && n.checkBooted(ctx, step) == nil { // it joined with the image
			return nil
		}
		command := step.ImageCommand
		if len(command) == 0 {
			command = []string{"bootc", "switch"}
		}
		if _, err := n.run(ctx, append(slices.Clone(command), step.Image)...); err != nil {
			return err
		}
		for _, file := range []string{bootMarker, persistentMarker} {
			if err := atomicfile.WriteFile(n.Real(file), []byte(step.Job), 0o600); err != nil {
				return err
			}
		}
	}
	// Shutting down may end the command before it has answered.
	if _, err := n.run(ctx, "systemctl", "reboot", "--no-block"); err != nil && interrupt.Sleep(ctx, shutdownGrace) == nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

const shutdownGrace = 10 * time.Second

// checkBooted catches a node that fell back to its old image.
func (n Node) checkBooted(ctx context.Context, step upgrade.Step) error {
	if len(step.ImageCommand) > 0 {
		return nil
	}
	var output bytes.Buffer
	var status struct {
		Status struct {
			Booted struct {
				Image struct{ Image struct{ Image string } }
			}
		}
	}
	command := host.Command{Args: slices.Concat(n.Enter, []string{"sh", "-c", "exec bootc status --json 2>/dev/null"})}
	if err := n.Run(ctx, command, &output); err != nil || json.Unmarshal(output.Bytes(), &status) != nil {
		return errors.New("`bootc status --json` doesn't say which image the node has booted")
	}
	if booted := status.Status.Booted.Image.Image.Image; booted != step.Image {
		return fmt.Errorf("the node has booted %q, not %s", booted, step.Image)
	}
	return nil
}
