package fleet

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/fleet/ssh"
	"github.com/outfit/outfit/internal/node/agent"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project/spec"
)

// reconnectTimeout bounds one try at a new connection, to a node whose logins may now hang.
const reconnectTimeout = time.Minute

// Connect reaches a node's agent.
func (f *Fleet) Connect(ctx context.Context, name spec.Name, options ssh.Options) (*protocol.Client, error) {
	release := f.dialing.Take()
	defer release()
	options.Agents = f.Agents
	options.Transfer = func(size int64) progress.Transfer {
		return f.Progress.Transfer(fmt.Sprintf("%s: sending the agent", name), size)
	}
	if options.Anew {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, reconnectTimeout, fmt.Errorf("no answer in %s", reconnectTimeout))
		defer cancel()
	}
	var conn io.ReadWriteCloser
	var err error
	switch node := f.Project.Spec.Nodes[name]; {
	case !node.Local:
		conn, err = f.target(name).Start(ctx, options)
	case node.Root != "" || os.Geteuid() == 0:
		conn = serveInProcess(ctx, f.Local, f.Project.Path(node.Root))
	default:
		conn, err = ssh.StartHere(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	client, err := protocol.Greet(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(f.checkOwner(name, client.Hello), f.CheckKeys(name, client.Hello)); err != nil {
		client.Close()
		return nil, err
	}
	f.Gate.NoteNode(name, client.Architecture, client.Held)
	return client, nil
}

// inProcess is a connection to an agent that runs in a goroutine.
type inProcess struct {
	io.Reader
	io.Writer
	close func() error
}

func (c inProcess) Close() error { return c.close() }

func serveInProcess(ctx context.Context, server agent.Server, root string) io.ReadWriteCloser {
	requests, requestsEnd := io.Pipe()
	replies, repliesEnd := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := server.Serve(ctx, root, requests, repliesEnd)
		_ = requests.Close() // a pipe's Close can't fail
		_ = repliesEnd.Close()
		ended <- err
	}()
	// Waiting for the agent lets the step in hand end before the program does.
	return inProcess{replies, requestsEnd, sync.OnceValue(func() error {
		_ = requestsEnd.Close()
		_ = replies.Close()
		return <-ended
	})}
}
