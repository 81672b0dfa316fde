package agent

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// containerLogs sends the logs of one resource's containers: its replicas, and those that come and go in a swap.
type containerLogs struct {
	*node
	resource resource.Resource
	request  protocol.Logs
	send     func(protocol.Line)
}

func (l containerLogs) sourceOf(name string) logSource {
	replica := strings.TrimPrefix(name, l.Root().ContainerName(l.resource.ID))
	return logSource{
		line: protocol.Line{Resource: l.resource.ID, Replica: strings.TrimPrefix(replica, ".")},
		send: l.send,
		read: func(ctx context.Context, span tail.Span, output io.Writer) error {
			return l.ContainerLog(ctx, name, span, output)
		},
	}
}

// show sends each container's log in turn.
func (l containerLogs) show(ctx context.Context) error {
	names, err := l.containerNames(ctx, l.resource)
	if err != nil {
		return err
	}
	var errs []error
	found := false
	for _, name := range names {
		state, err := l.ownContainer(ctx, l.resource, name)
		if state.Exists {
			found = true
			err = l.sourceOf(name).sendAsAsked(ctx, l.request)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil || found {
		return err
	}
	return errors.New("it is missing, and its log with it")
}

// follow goes on across restarts and replacements, each of which ends the engine's stream. It only ends early
// if the log can't be read at all.
func (l containerLogs) follow(ctx context.Context) error {
	began := time.Now()
	ctx, fail := context.WithCancelCause(ctx)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer fail(nil)
	followed := map[string]bool{}
	for first := true; ; first = false {
		names, err := l.containerNames(ctx, l.resource)
		if err != nil && first { // later, the engine may be restarting
			return err
		}
		for _, name := range names {
			if followed[name] {
				continue
			}
			followed[name] = true
			followers.Go(func() {
				var start time.Time
				since := began
				if first {
					var err error
					if start, err = l.followAsAsked(ctx, name); err != nil {
						fail(err)
					}
					since = time.Now()
				}
				l.followStarts(ctx, name, start, since)
			})
		}
		if interrupt.Sleep(ctx, l.timing.Probe) != nil {
			return context.Cause(ctx)
		}
	}
}

// followAsAsked follows the container that has a name now, and returns when that was started.
func (l containerLogs) followAsAsked(ctx context.Context, name string) (time.Time, error) {
	state, err := l.ownContainer(ctx, l.resource, name)
	if !state.Exists {
		return time.Time{}, err
	}
	if err := l.sourceOf(name).sendAsAsked(ctx, l.request); err != nil {
		// The failure is only the log's if the container hasn't gone meanwhile.
		if now, _ := l.ownContainer(ctx, l.resource, name); now.Status == state.Status && now.Started.Equal(state.Started) {
			return state.Started, err
		}
	}
	return state.Started, nil
}

// followStarts follows whichever container has a name, each time that one starts. The log has been sent up to since.
func (l containerLogs) followStarts(ctx context.Context, name string, lastStart, since time.Time) {
	for ctx.Err() == nil {
		state, _ := l.ownContainer(ctx, l.resource, name) // the engine may be restarting
		isNew := state.Exists && !state.Started.IsZero() && !state.Started.Equal(lastStart)
		if isNew || state.Status == engine.Running {
			if isNew && state.Started.Before(since) { // it started while the last lines were still on their way
				since = state.Started
			}
			_ = l.sourceOf(name).sendSpan(ctx, tail.Span{Since: since, Follow: true}) // it has gone again, and is waited for
			lastStart = state.Started
			since = time.Now()
		}
		_ = interrupt.Sleep(ctx, l.timing.Probe) // the loop ends
	}
}
