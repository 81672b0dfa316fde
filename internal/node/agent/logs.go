package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// longestLine is where a line is cut off, so that one with no end can't fill the memory.
const longestLine = 256 << 10

// logs sends those of a module's containers and services: one after another, or all at once to follow them.
func (n *node) logs(ctx context.Context, request protocol.Logs) error {
	modules := map[string]bool{}
	workloads := slices.DeleteFunc(n.record.Resources(), func(r resource.Resource) bool {
		_, isWorkload := handlerFor(r).(workload)
		modules[r.Module()] = true
		return !isWorkload || r.Module() != request.Module
	})
	if delete(modules, resource.OwnModule); !modules[request.Module] {
		return fault.Invalid.Errorf("it has no module %q%s", request.Module, text.Suggest(request.Module, slices.Sorted(maps.Keys(modules))))
	} else if len(workloads) == 0 {
		return fault.Invalid.Errorf("%s has no container or service, so it has no log", request.Module)
	}
	if slices.ContainsFunc(workloads, resource.Resource.NeedsEngine) {
		_, _ = n.connectEngine(ctx) // each container reports that
	}
	together := 1
	if request.Follow {
		together = len(workloads)
	}
	var sending sync.Mutex
	var stamp string
	return errors.Join(parallel.Map(workloads, together, func(r resource.Resource) error {
		lines := &lineWriter{send: func(text string) {
			sending.Lock()
			defer sending.Unlock()
			if request.Follow && !n.learnNewSecrets(&stamp) {
				text = "[withheld, because the node's ledger can't be read]"
			}
			n.emit(protocol.Event{Log: &protocol.Line{Resource: r.ID, Text: text}})
		}}
		defer lines.flush()
		if err := n.log(ctx, r, request, lines); err != nil {
			return fmt.Errorf("%s %s: %w", r.Body.Type(), r.ID, err)
		}
		return nil
	})...)
}

// learnNewSecrets keeps up with applies. Each is written down before it gives anything a secret.
func (n *node) learnNewSecrets(stamp *string) (known bool) {
	for now := journal.Stamp(n.folder); now != *stamp; now = journal.Stamp(n.folder) {
		record, err := journal.Read(n.folder)
		if err != nil {
			return false
		}
		n.secrets.expect(record.Resources()...)
		*stamp = now
	}
	return true
}

// log follows a container across restarts and replacements, each of which ends the engine's stream.
func (n *node) log(ctx context.Context, r resource.Resource, request protocol.Logs, lines *lineWriter) error {
	running, _ := handlerFor(r).(workload) // only workloads are asked
	if err := running.log(ctx, n, tail.Span{Lines: request.Lines, Follow: request.Follow}, lines); err != nil || !request.Follow {
		return err
	}
	for {
		lines.flush()
		ended := time.Now()
		for up := false; !up; {
			if err := interrupt.Sleep(ctx, n.timing.Probe); err != nil {
				return err
			}
			state, err := running.life(ctx, n)
			up = err == nil && state.problem == ""
		}
		_ = running.log(ctx, n, tail.Span{Since: ended, Follow: true}, lines) // it has gone again, and is waited for
	}
}

// lineWriter hands on whole lines, so that a secret is never split between two events.
type lineWriter struct {
	send func(text string)
	line []byte
	cut  bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		room := longestLine - len(w.line)
		w.line, w.cut = append(w.line, part[:min(len(part), room)]...), w.cut || len(part) > room
		if part[len(part)-1] == '\n' {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.line) == 0 {
		return
	}
	text := strings.TrimRight(string(w.line), "\r\n")
	if w.cut { // the start of a secret wouldn't be known for one
		text = text[:strings.LastIndexAny(text, " \t")+1] + "[cut]"
	}
	w.send(strings.ToValidUTF8(text, "?"))
	w.line, w.cut = w.line[:0], false
}
