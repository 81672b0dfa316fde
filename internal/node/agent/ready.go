package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	probeTimeout = 10 * time.Second
	hangUpTime   = 500 * time.Millisecond
	// mostCrashes is how many probes may find a workload down or restarted. It ends the
	// wait for one that keeps dying, long before its module's timeout.
	mostCrashes = 10
	// patience is how long a wait lasts before the user is told of it.
	patience = 3 * time.Second
)

// workload is a handler whose resource keeps running: a container or a service.
type workload interface {
	life(ctx context.Context, n *node) (life, error)
	// exec runs a check's command where the workload's belong.
	exec(ctx context.Context, n *node, command []string, output io.Writer) error
	log(ctx context.Context, n *node, span tail.Span, output io.Writer) error
}

// life is a workload's state at one moment.
type life struct {
	// problem is empty while it runs.
	problem string
	// incarnation changes each time that it starts.
	incarnation string
}

// probe checks once that a workload runs and passes its check.
func (n *node) probe(ctx context.Context, r resource.Resource) (life, error) {
	running, _ := handlerFor(r).(workload) // only workloads are probed
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer in %s", probeTimeout))
	defer cancel()
	state, err := running.life(ctx, n)
	switch {
	case err != nil:
		return state, err
	case state.problem != "":
		return state, errors.New(state.problem)
	case r.Ready == nil:
		return state, nil
	}
	if err := check(ctx, *r.Ready, func(output io.Writer) error { return running.exec(ctx, n, r.Ready.Command, output) }); err != nil {
		return state, fmt.Errorf("its check fails: %w", err)
	}
	return state, nil
}

// check tries once. exec runs the command, if that is what is checked.
func check(ctx context.Context, c resource.Check, exec func(output io.Writer) error) error {
	switch {
	case c.HTTP != "":
		return probeHTTP(ctx, string(c.HTTP))
	case c.TCP != "":
		return probeTCP(ctx, string(c.TCP))
	default:
		var output tail.Buffer
		return output.Explain(exec(&output))
	}
}

func probeHTTP(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// A bare transport uses no proxy and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	return nil
}

func probeTCP(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Docker accepts on a published port whether or not the container listens, and then hangs up.
	if err := conn.SetReadDeadline(time.Now().Add(hangUpTime)); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s accepted the connection and closed it at once", address)
	}
	return nil
}

// awaitReady waits until a workload has stayed up from one probe to the next, and passes
// its check.
func (w *work) awaitReady(ctx context.Context, r resource.Resource) error {
	running, isWorkload := handlerFor(r).(workload)
	if !isWorkload {
		return nil
	}
	err := w.poll(ctx, r)
	if w.ready[r.Key()] = err == nil; err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	var log tail.Buffer
	_ = running.log(ctx, w.node, tail.Explaining(), &log) // it only adds detail
	return log.Explain(fmt.Errorf("it didn't become ready: %w", err))
}

func (w *work) poll(ctx context.Context, r resource.Resource) error {
	var last life
	var lastErr error
	began, told, crashes := time.Now(), false, 0
	for try := 0; ; try++ {
		state, err := w.probe(ctx, r)
		if ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), lastErr)
		}
		steady := try > 0 && state == last
		if err == nil && steady {
			return nil
		}
		if state.problem != "" || try > 0 && last.problem == "" && !steady {
			crashes++
		}
		if crashes >= mostCrashes {
			return cmp.Or(err, errors.New("it keeps restarting"))
		}
		if !told && time.Since(began) > patience {
			w.note("waiting for %s to be ready", r.ID)
			told = true
		}
		last, lastErr = state, err
		_ = interrupt.Sleep(ctx, w.timing.Probe) // the next probe reports it
	}
}
