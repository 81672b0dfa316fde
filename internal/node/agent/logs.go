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
	workloads, err := n.workloadsOf(request.Module)
	if err != nil {
		return err
	}
	atOnce := 1
	if request.Follow {
		atOnce = len(workloads)
	}
	var sending sync.Mutex
	var stamp string
	send := func(line protocol.Line) {
		sending.Lock()
		defer sending.Unlock()
		if request.Follow {
			if err := n.expectNewSecrets(&stamp); err != nil {
				line.Text = "[withheld, because the node's ledger can't be read]"
			}
		}
		n.emit(protocol.Event{Log: &line})
	}
	errs := parallel.Map(workloads, atOnce, func(r resource.Resource) error {
		lines := &lineWriter{send: func(text string) { send(protocol.Line{Resource: r.ID, Text: text}) }}
		defer lines.flush()
		if err := n.log(ctx, r, request, lines); err != nil {
			return fmt.Errorf("%s %s: %w", r.Body.Type(), r.ID, err)
		}
		return nil
	})
	return errors.Join(errs...)
}

// workloadsOf returns a module's containers and services, and fails if it has none.
func (n *node) workloadsOf(module string) ([]resource.Resource, error) {
	modules := map[string]bool{}
	var workloads []resource.Resource
	for _, r := range n.Record.Resources() {
		modules[r.Module()] = true
		if _, isWorkload := workloadOf(r); isWorkload && r.Module() == module {
			workloads = append(workloads, r)
		}
	}
	delete(modules, resource.OwnModule)
	if !modules[module] {
		return nil, fault.Invalid.Errorf("it has no module %q%s", module, text.Suggest(module, slices.Sorted(maps.Keys(modules))))
	}
	if len(workloads) == 0 {
		return nil, fault.Invalid.Errorf("%s has no container or service, so it has no log", module)
	}
	return workloads, nil
}

// expectNewSecrets rereads the ledger if it has changed since stamp. An apply journals a secret
// before it gives it to anything, so no log can have one that isn't there.
func (n *node) expectNewSecrets(stamp *string) error {
	for now := journal.Stamp(n.Folder); now != *stamp; now = journal.Stamp(n.Folder) {
		record, err := journal.Read(n.Folder)
		if err != nil {
			return err
		}
		n.secrets.expectApplied(record.Applied())
		*stamp = now
	}
	return nil
}

// log follows a container across restarts and replacements, each of which ends the engine's stream.
func (n *node) log(ctx context.Context, r resource.Resource, request protocol.Logs, lines *lineWriter) error {
	workload, _ := workloadOf(r) // only workloads are asked
	err := workload.Log(ctx, n.Node, tail.Span{Lines: request.Lines, Follow: request.Follow}, lines)
	if err != nil || !request.Follow {
		return err
	}
	for {
		lines.flush()
		ended := time.Now()
		for up := false; !up; {
			if err := interrupt.Sleep(ctx, n.timing.Probe); err != nil {
				return err
			}
			state, err := workload.State(ctx, n.Node)
			up = err == nil && state.Problem == ""
		}
		_ = workload.Log(ctx, n.Node, tail.Span{Since: ended, Follow: true}, lines) // it has gone again, and is waited for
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
		w.line = append(w.line, part[:min(len(part), room)]...)
		w.cut = w.cut || len(part) > room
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
	if w.cut { // the last word may be the start of a secret, which redaction wouldn't find
		text = text[:strings.LastIndexAny(text, " \t")+1] + "[cut]"
	}
	w.send(strings.ToValidUTF8(text, "?"))
	w.line = w.line[:0]
	w.cut = false
}
