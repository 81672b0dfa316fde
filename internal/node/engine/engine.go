// Package engine drives Docker or Podman through the API that they share.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/tail"
)

// The engines.
const (
	Docker = "docker"
	Podman = "podman"
)

const (
	dockerSocket   = "/var/run/docker.sock"
	podmanSocket   = "/run/podman/podman.sock"
	connectTimeout = time.Minute
)

// ErrNone means that the machine has no engine at all.
var ErrNone = errors.New("the node has neither Docker nor Podman")

// Engine is a connection to one.
type Engine struct {
	// Name is Docker or Podman.
	Name string
	api  *client.Client
	stop func()
}

// Connect finds the machine's engine: the one that DOCKER_HOST or CONTAINER_HOST names,
// else Docker, else Podman. If required is not empty, no other engine will do, because
// the node's containers are there.
func Connect(ctx context.Context, required string) (*Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	e, err := find(ctx, required)
	if required != "" && (errors.Is(err, ErrNone) || err == nil && e.Name != required) {
		e.Close()
		return nil, fmt.Errorf("the node's containers are on %s, which is not running", required)
	}
	return e, err
}

func find(ctx context.Context, required string) (*Engine, error) {
	if address := cmp.Or(os.Getenv("DOCKER_HOST"), os.Getenv("CONTAINER_HOST")); address != "" {
		if !strings.HasPrefix(address, "unix://") {
			return nil, fmt.Errorf("DOCKER_HOST or CONTAINER_HOST is %s, but a node's engine must be on a unix:// socket of its own", address)
		}
		return dial(ctx, address)
	}
	if _, err := os.Stat(dockerSocket); err == nil && required != Podman {
		return dial(ctx, "unix://"+dockerSocket)
	}
	if _, err := exec.LookPath("podman"); err != nil || required == Docker {
		return nil, ErrNone
	}
	if os.Geteuid() == 0 {
		if e, err := dial(ctx, "unix://"+podmanSocket); err == nil {
			return e, nil
		}
	}
	return startPodmanService(ctx)
}

func dial(ctx context.Context, address string) (*Engine, error) {
	api, err := client.New(client.WithHost(address))
	if err != nil {
		return nil, err
	}
	e := &Engine{Name: Docker, api: api, stop: func() {}}
	version, err := api.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("the container engine at %s doesn't answer: %w", address, err)
	}
	if slices.ContainsFunc(version.Components, func(c system.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") }) {
		e.Name = Podman
	}
	return e, nil
}

// startPodmanService serves Podman's API on a private socket, for machines where
// podman.socket is off. The shell ends the service when its input closes, which happens
// even if the agent is killed.
func startPodmanService(ctx context.Context) (*Engine, error) {
	folder, err := os.MkdirTemp("", "outfit-podman-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(folder, "api")
	const script = `podman system service --time=0 "unix://$0/api" </dev/null & read -r _; kill $!; wait; rm -rf "$0"`
	var output tail.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", script, folder)
	cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = &output, time.Second, &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	stop := func() { _, _ = input.Close(), cmd.Wait() } // it has done its work either way
	for ctx.Err() == nil {
		if e, err := dial(ctx, "unix://"+socket); err == nil {
			e.stop = stop
			return e, nil
		}
		if strings.Contains(output.String(), "Error:") {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	stop()
	return nil, output.Explain(errors.New("`podman system service` didn't start"))
}

// Close ends the connection. e may be nil.
func (e *Engine) Close() {
	if e != nil {
		_ = e.api.Close() // it only drops idle connections
		e.stop()
	}
}
