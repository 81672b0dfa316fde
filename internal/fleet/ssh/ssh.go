// Package ssh starts the agent on a node through the user's own ssh, so that aliases,
// jump hosts, agents and host-key checks work as they do for the user.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/tail"
)

// Target is a node that ssh reaches.
type Target struct {
	Destination string
	// Config is handed to ssh -F, if it is not empty.
	Config string
}

func (t Target) args(options ...string) []string {
	if t.Config != "" {
		options = append(options, "-F", t.Config)
	}
	return append(options, "--", t.Destination)
}

// settings returns what ssh would use for the target. It makes no connection.
func (t Target) settings(ctx context.Context) (map[string]string, error) {
	var stderr tail.Buffer
	cmd := exec.CommandContext(ctx, "ssh", t.args("-G", "-T")...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fault.WithHint(err, "install OpenSSH's client")
	}
	if err != nil {
		return nil, stderr.Explain(fmt.Errorf("ssh -G %s: %w", t.Destination, err))
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(output)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[key] = value
	}
	return settings, nil
}

// Address returns the host that ssh connects to.
func (t Target) Address(ctx context.Context) (string, error) {
	settings, err := t.settings(ctx)
	if err == nil && settings["hostname"] == "" {
		err = fmt.Errorf("ssh -G %s names no host; give the node an address", t.Destination)
	}
	return settings["hostname"], err
}

// Start runs the agent as root on the target.
func (t Target) Start(ctx context.Context, options Options) (io.ReadWriteCloser, error) {
	settings, err := t.settings(ctx)
	if err != nil {
		return nil, err
	}
	// What would get in the way of a plain stream is turned off.
	flags := append([]string{"-T", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"}, missingTimeouts(settings)...)
	if options.Anew {
		flags = append(flags, "-o", "ControlPath=none")
	}
	conn, err := start(ctx, options, "ssh", append(t.args(flags...), asRoot(bootstrap(agentHome)))...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == sshFailed {
		args := slices.DeleteFunc(t.args(), func(arg string) bool { return arg == "--" })
		return nil, fault.WithHint(err, "make `ssh "+strings.Join(args, " ")+"` work first")
	}
	return conn, err
}

// missingTimeouts returns the flags that limit waiting where the user has set no limit.
func missingTimeouts(settings map[string]string) (flags []string) {
	if settings["connecttimeout"] == "none" {
		flags = append(flags, "-o", "ConnectTimeout=20")
	}
	// Debian's ssh has a default of its own under BatchMode, which waits 20 minutes on a dead link.
	if interval := settings["serveraliveinterval"]; interval == "0" || interval == "300" && settings["batchmode"] == "yes" {
		flags = append(flags, "-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=4")
	}
	return flags
}

// sshFailed is the exit status for ssh's own errors.
const sshFailed = 255

// StartHere runs the agent as root on this machine, through sudo.
func StartHere(ctx context.Context, options Options) (io.ReadWriteCloser, error) {
	return start(ctx, options, "sh", "-c", asRoot(bootstrap(agentHome)))
}
