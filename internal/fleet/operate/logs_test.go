package operate

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/fleet/inventory"
	"github.com/outfit/outfit/internal/fleet/rollout"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// log collects lines as "NODE/SOURCE TEXT".
type log struct {
	mu    sync.Mutex
	lines []string
}

func (l *log) add(node string, line protocol.Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, node+"/"+line.Source()+" "+line.Text)
}

func (l *log) sorted() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(slices.Values(l.lines))
}

func TestLogsChooseAContainerAndAStart(t *testing.T) {
	const chatty = `{id: chatty, type: container, image: box, command: [sh, -c, "echo a; echo b; sleep 999"]}`
	s := newSite(t, "", server, chatty)
	between := protocol.Since{At: time.Now()}
	imagetest.Must(s.restart("app.chatty"))
	const a, b = "a/app.chatty a", "a/app.chatty b"
	for name, c := range map[string]struct {
		wanted protocol.Logs
		lines  []string
	}{
		"the module":          {protocol.Logs{Target: target("app"), Lines: 1}, []string{"a/app.server up one", b}},
		"one container":       {protocol.Logs{Target: target("app.chatty"), Lines: 3}, []string{b, a, b}},
		"since a time":        {protocol.Logs{Target: target("app"), Since: between, AllLines: true}, []string{a, b}},
		"since a while":       {protocol.Logs{Target: target("app.chatty"), Since: protocol.Since{Ago: time.Hour}, AllLines: true}, []string{a, b, a, b}},
		"fewer lines":         {protocol.Logs{Target: target("app.chatty"), Since: between, Lines: 1}, []string{b}},
		"more lines than new": {protocol.Logs{Target: target("app.chatty"), Since: between, Lines: 3}, []string{a, b}},
	} {
		var got log
		imagetest.Check(inventory.Logs(t.Context(), s.fleet(), []string{"a"}, c.wanted, got.add))
		if !slices.Equal(got.lines, c.lines) {
			t.Errorf("%s: got %q", name, got.lines)
		}
	}
}

func TestFollowingAllCopiesGoesOnAcrossARestartAndAnUpdate(t *testing.T) {
	s := newSite(t, "", server)
	s.Declare("a=app", "b=app", "c")
	imagetest.Check(s.apply(rollout.Options{}))
	f := s.fleet()
	nodes := imagetest.Must(inventory.NodesWith(f, "app"))
	ctx, stop := context.WithCancel(t.Context())
	var got log
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() {
		_ = inventory.Logs(ctx, f, nodes, protocol.Logs{Target: target("app"), Lines: 9, Follow: true}, got.add) // it is cancelled
	})
	var want []string
	await := func(more ...string) {
		want = slices.Sorted(slices.Values(append(want, more...)))
		clitest.Await(t, more[0], func() bool { return len(got.sorted()) >= len(want) })
		if lines := got.sorted(); !slices.Equal(lines, want) {
			t.Fatalf("got %q, want %q", lines, want)
		}
	}
	await("a/app.server up one", "b/app.server up one")
	imagetest.Must(s.restart("app"))
	await("a/app.server up one")
	s.edit("WORD: one", "WORD: two")
	imagetest.Check(s.apply(rollout.Options{}))
	await("a/app.server up two", "b/app.server up two")
}
