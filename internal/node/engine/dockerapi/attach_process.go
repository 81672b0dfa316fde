package dockerapi

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/engine"
)

// execProcess runs beside a container's own.
type execProcess struct {
	*Client
	id string
}

type execState struct {
	ContainerID string
	Running     bool
	ExitCode    int
	PID         int
}

// inspect asks by itself, since Docker's client can't read the detach keys in Podman's answer.
func (p execProcess) inspect(ctx context.Context) (state execState, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine/exec/"+p.id+"/json", nil)
	if err != nil {
		return state, err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return p.api.Dialer()(ctx) }
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return state, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return state, fmt.Errorf("%s answered %s", p.name, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&state)
	return state, err
}

func (p execProcess) resize(ctx context.Context, size engine.WindowSize) error {
	_, err := p.api.ExecResize(ctx, p.id, client.ExecResizeOptions{Height: size.Rows, Width: size.Columns})
	return err
}

func (p execProcess) running(ctx context.Context) (bool, error) {
	state, err := p.inspect(ctx)
	return state.Running, err
}

// checkStarted keeps Docker's reason for not starting a command out of standard output, where Docker writes it.
func (p execProcess) checkStarted(ctx context.Context, output *bufio.Reader) error {
	if _, err := output.Peek(1); err != nil || p.name != engine.Docker {
		return nil //nolint:nilerr // the next read gets the error
	}
	state, err := p.inspect(ctx)
	if err != nil || state.Running || state.PID != 0 {
		return nil //nolint:nilerr // waiting for the exit status gets it
	}
	said, _ := io.ReadAll(io.LimitReader(output, chunkSize)) // it only adds detail
	const frameHeader = 8
	if len(said) > frameHeader && said[0] == byte(stdcopy.Stdout) {
		said = said[frameHeader:]
	}
	return engine.StartError{Reason: strings.TrimSpace(string(said))}
}

func (p execProcess) wait(ctx context.Context) (int, error) {
	for {
		state, err := p.inspect(ctx)
		if err != nil {
			return 0, fmt.Errorf("its exit status is unknown, since its container or %s has gone: %w", p.name, err)
		}
		if !state.Running {
			return state.ExitCode, nil
		}
		if err := interrupt.Sleep(ctx, attachPoll); err != nil {
			return 0, err
		}
	}
}

// abort signals the processes themselves, because the API has no call to end an exec.
func (p execProcess) abort(ctx context.Context, signal syscall.Signal) {
	state, err := p.inspect(ctx)
	for began := time.Now(); err == nil && state.PID == 0 && state.ExitCode == 0 && time.Since(began) < abortGrace; {
		time.Sleep(attachPoll) // it is still being started
		state, err = p.inspect(ctx)
	}
	if err == nil && state.Running {
		endGroup(state.PID, state.ContainerID, signal)
	}
}

// mainProcess is a container's own.
type mainProcess struct {
	*Client
	container string
}

func (p mainProcess) resize(ctx context.Context, size engine.WindowSize) error {
	_, err := p.api.ContainerResize(ctx, p.container, client.ContainerResizeOptions{Height: size.Rows, Width: size.Columns})
	return err
}

func (p mainProcess) running(ctx context.Context) (bool, error) {
	state, err := p.Inspect(ctx, p.container)
	return state.Running(), err
}

func (mainProcess) checkStarted(context.Context, *bufio.Reader) error { return nil }

func (p mainProcess) wait(ctx context.Context) (int, error) {
	waiting := p.api.ContainerWait(ctx, p.container, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case result := <-waiting.Result:
		if result.Error != nil && result.Error.Message != "" {
			return 0, errors.New(result.Error.Message)
		}
		return int(result.StatusCode), nil
	case err := <-waiting.Error:
		return 0, err
	}
}

// abort ignores errors, which mean that the container has ended.
func (p mainProcess) abort(ctx context.Context, signal syscall.Signal) {
	_, _ = p.api.ContainerKill(ctx, p.container, client.ContainerKillOptions{Signal: fmt.Sprint(int(signal))})
	for began := time.Now(); time.Since(began) < abortGrace; time.Sleep(attachPoll) {
		if running, err := p.running(ctx); err == nil && !running {
			return
		}
	}
	_, _ = p.api.ContainerKill(ctx, p.container, client.ContainerKillOptions{Signal: "KILL"})
}
