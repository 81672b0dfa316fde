// Package dockerapi drives Docker or Podman through the API that they share.
package dockerapi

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
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
)

const (
	dockerSocket   = "/var/run/docker.sock"
	podmanSocket   = "/run/podman/podman.sock"
	connectTimeout = time.Minute
)

// Client is an engine.Engine.
type Client struct {
	name string
	api  *client.Client
	// stop ends the Podman service that was started for this client.
	stop func()
	// defaultLogIsEndless is set once a container with the engine's own logging has been seen to have no limit.
	defaultLogIsEndless atomic.Bool
}

// Name returns engine.Docker or engine.Podman.
func (e *Client) Name() string { return e.name }

// Connect is an engine.Connector. It takes the engine that DOCKER_HOST or CONTAINER_HOST names,
// else Docker, else Podman.
func Connect(ctx context.Context, required string) (engine.Engine, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	notRunning := fmt.Errorf("the node's containers are on %s, which is not running", required)
	found, err := find(ctx, required)
	switch {
	case required != "" && errors.Is(err, engine.ErrNone):
		return nil, notRunning
	case err != nil:
		return nil, err
	case required != "" && found.name != required:
		found.Close()
		return nil, notRunning
	default:
		return found, nil
	}
}

func find(ctx context.Context, required string) (*Client, error) {
	if address := cmp.Or(os.Getenv("DOCKER_HOST"), os.Getenv("CONTAINER_HOST")); address != "" {
		if !strings.HasPrefix(address, "unix://") {
			return nil, fmt.Errorf("DOCKER_HOST or CONTAINER_HOST is %s, but a node's engine must be on a unix:// socket of its own", address)
		}
		return dial(ctx, address)
	}
	if _, err := os.Stat(dockerSocket); err == nil && required != engine.Podman {
		return dial(ctx, "unix://"+dockerSocket)
	}
	if _, err := exec.LookPath("podman"); err != nil || required == engine.Docker {
		return nil, engine.ErrNone
	}
	if os.Geteuid() == 0 {
		if e, err := dial(ctx, "unix://"+podmanSocket); err == nil {
			return e, nil
		}
	}
	return startPodmanService(ctx)
}

func dial(ctx context.Context, address string) (*Client, error) {
	api, err := client.New(client.WithHost(address))
	if err != nil {
		return nil, err
	}
	e := &Client{name: engine.Docker, api: api, stop: func() {}}
	version, err := api.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("the container engine at %s doesn't answer: %w", address, err)
	}
	isPodman := func(c system.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") }
	if slices.ContainsFunc(version.Components, isPodman) {
		e.name = engine.Podman
	}
	return e, nil
}

// startPodmanService serves Podman's API on a private socket, for machines where
// podman.socket is off. The shell ends the service when its input closes, which happens
// even if the agent is killed.
func startPodmanService(ctx context.Context) (*Client, error) {
	folder, err := os.MkdirTemp("", "outfit-podman-")
	if errors.Is(err, syscall.ENOSPC) {
		folder, err = os.MkdirTemp("/run", "outfit-podman-")
	}
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(folder, "api")
	const script = `podman system service --time=0 "unix://$0/api" </dev/null & read -r _; kill $!; wait; rm -rf "$0"`
	var output tail.Buffer
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", script, folder)
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	stop := func() { // the service has done its work, however it ends
		_ = input.Close()
		_ = cmd.Wait()
	}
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

// Close ends the connection.
func (e *Client) Close() {
	_ = e.api.Close() // it only drops idle connections
	e.stop()
}
