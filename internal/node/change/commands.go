package change

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// runningFolder has a link for each command that is running, named after its process id.
const runningFolder = "running"

type runner struct {
	machine.Reader
	node  *Node
	scope Scope
}

func newRunner(n *Node, scope Scope) runner { return runner{Reader: n, node: n, scope: scope} }

// Runner runs a module's commands outside any step.
func (n *Node) Runner(scope Scope) machine.Runner { return newRunner(n, scope) }

func (r runner) Declaration() resource.Declaration { return r.scope.Declaration }

func (r runner) Reverting() bool { return r.scope.Reverting }

func (r runner) Notef(format string, args ...any) { r.scope.Note(fmt.Sprintf(format, args...)) }

func (r runner) Warnf(format string, args ...any) { r.scope.Warn(fmt.Sprintf(format, args...)) }

// Run notes the process of a command on the machine, so that the command doesn't run on into
// the next apply if the agent is killed.
func (r runner) Run(ctx context.Context, command engine.Command, container string, output io.Writer) error {
	if container != "" {
		return r.node.exec(ctx, container, command, output)
	}
	var note string
	started := func(pid int) {
		note = filepath.Join(r.node.Folder, runningFolder, strconv.Itoa(pid))
		// A full disk must not fail the command.
		_ = os.MkdirAll(filepath.Dir(note), 0o700)
		_ = os.Symlink(host.StartID(pid), note)
	}
	defer func() { _ = os.Remove(note) }() // a note that stays matches no process
	return r.node.Host.Run(ctx, host.Command{Args: command.Args, User: command.User, Env: command.Env, Started: started}, output)
}

// killOrphans ends the commands that a killed agent was running.
func (n *Node) killOrphans() {
	folder := filepath.Join(n.Folder, runningFolder)
	notes, _ := os.ReadDir(folder) // there may never have been any
	for _, note := range notes {
		path := filepath.Join(folder, note.Name())
		pid, _ := strconv.Atoi(note.Name())
		startID, err := os.Readlink(path)
		if err == nil && pid > 1 && startID == host.StartID(pid) {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // it may have just ended
		}
		_ = os.Remove(path)
	}
}

// Check implements machine.Reader.
func (n *Node) Check(ctx context.Context, check resource.Check, container string) error {
	var output tail.Buffer
	switch {
	case check.HTTP != "", check.TCP != "":
		return n.CheckAt(ctx, check, nil)
	case container != "":
		return output.Explain(n.exec(ctx, container, engine.Command{Args: check.Command}, &output))
	default:
		return output.Explain(n.Host.Run(ctx, host.Command{Args: check.Command}, &output))
	}
}

// CheckAt implements machine.Reader.
func (*Node) CheckAt(ctx context.Context, check resource.Check, aim machine.Aim) error {
	switch at := aim[check.Port()]; {
	case check.HTTP != "":
		return host.ProbeHTTP(ctx, string(check.HTTP), at)
	case at.IsValid():
		return host.ProbeTCP(ctx, at.String())
	default:
		return host.ProbeTCP(ctx, string(check.TCP))
	}
}

// Dial implements machine.Reader.
func (*Node) Dial(ctx context.Context, address netip.AddrPort) error { return host.Dial(ctx, address) }
