package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/base/parallel"
	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// longestLine is where a line is cut off, so that one with no end can't fill the memory.
const longestLine = 256 << 10

// logs sends those of a module's containers, services and jobs: one after another, or all at once to follow them.
func (n *node) logs(ctx context.Context, request protocol.Logs) error {
	workloads, err := n.loggedBy(request.Target)
	if err != nil {
		return err
	}
	request.Since = protocol.Since{At: request.Since.Time(time.Now())}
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
		err := n.log(ctx, r, request, send)
		if err == nil {
			return nil
		}
		err = fmt.Errorf("%s %s: %w", r.Body.Type(), r.ID, err)
		if atOnce > 1 && ctx.Err() == nil { // the others may never end
			n.emit(protocol.Event{Warning: err.Error()})
		}
		return err
	})
	return errors.Join(errs...)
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

func (n *node) log(ctx context.Context, r resource.Resource, request protocol.Logs, send func(protocol.Line)) error {
	if resource.Is[*resource.Container](r) {
		logs := containerLogs{node: n, resource: r, request: request, send: send}
		if request.Follow {
			return logs.follow(ctx)
		}
		return logs.show(ctx)
	}
	read := func(ctx context.Context, span tail.Span, output io.Writer) error {
		if workload, isWorkload := workloadOf(r); isWorkload {
			return workload.Log(ctx, n.Node, span, output)
		}
		return n.UnitLog(ctx, resource.JobService(r.ID), span, output)
	}
	return logSource{line: protocol.Line{Resource: r.ID}, send: send, read: read}.sendAsAsked(ctx, request)
}

// logSource is the log of one container or service.
type logSource struct {
	// line says whose it is.
	line protocol.Line
	send func(protocol.Line)
	read func(context.Context, tail.Span, io.Writer) error
}

// sendAsAsked starts from the later of a request's two limits, since a span has only one.
func (s logSource) sendAsAsked(ctx context.Context, request protocol.Logs) error {
	span := tail.Span{Lines: request.Lines, Since: request.Since.At, Follow: request.Follow}
	if !span.Since.IsZero() && !request.AllLines {
		count := 0
		if err := s.read(ctx, tail.Span{Since: span.Since}, &lineWriter{send: func(string) { count++ }}); err != nil {
			return err
		}
		if count > span.Lines {
			span.Since = time.Time{}
		}
	}
	return s.sendSpan(ctx, span)
}

func (s logSource) sendSpan(ctx context.Context, span tail.Span) error {
	lines := &lineWriter{send: func(text string) {
		s.line.Text = text
		s.send(s.line)
	}}
	defer lines.flush()
	return s.read(ctx, span, lines)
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
