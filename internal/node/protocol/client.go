package protocol

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/interrupt"
)

// Client is Outfit's end. It serves one request at a time.
type Client struct {
	// Hello is kept up to date by the answers.
	Hello
	conn io.ReadWriteCloser
	// writing keeps a heartbeat out of a request.
	writing        sync.Mutex
	stopHeartbeats context.CancelFunc
	// onOutput is set while a command runs, and reads the bytes that follow a frame.
	onOutput func(Output) error
}

// Greet waits for the agent's Hello. conn's Close must be safe to call more than once and
// during a Read, and returns why the other end failed, if it knows.
func Greet(ctx context.Context, conn io.ReadWriteCloser) (*Client, error) {
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	c := &Client{conn: conn, stopHeartbeats: stop}
	reply, err := c.exchange(ctx, func() error { return nil }, nil)
	if err == nil && (reply.Hello == nil || reply.Hello.Protocol != Version) {
		err = fmt.Errorf("the agent doesn't speak protocol %d; use the agent that was built with this Outfit", Version)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.Hello = *reply.Hello
	go c.beat(beating)
	return c, nil
}

func (c *Client) beat(ctx context.Context) {
	for interrupt.Sleep(ctx, BuiltTiming().Heartbeat) == nil {
		err := c.locked(func() error { return Write(c.conn, Request{Heartbeat: true}) })
		if err != nil {
			return // the next request reports it
		}
	}
}

func (c *Client) locked(write func() error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return write()
}

// Close ends the agent, and so its lock.
func (c *Client) Close() {
	c.stopHeartbeats()
	_ = c.conn.Close() // each request has had its own answer
}

func (c *Client) call(ctx context.Context, request Request, onEvent func(Event)) (Reply, error) {
	return c.exchange(ctx, func() error { return Write(c.conn, request) }, onEvent)
}

func (c *Client) exchange(ctx context.Context, send func() error, onEvent func(Event)) (Reply, error) {
	defer context.AfterFunc(ctx, c.Close)()
	err := c.locked(send)
	for err == nil {
		var reply Reply
		reply, err = Read[Reply](c.conn)
		switch {
		case err != nil:
		case reply.Error != "":
			return reply, errorOf(reply)
		case reply.Output != nil && c.onOutput != nil:
			err = c.onOutput(*reply.Output)
		case reply.Output != nil: // the last command's Taken may come after its answer
		case reply.Event == nil:
			if reply.NodeState != nil {
				c.NodeState = *reply.NodeState
			}
			return reply, nil
		case onEvent != nil:
			onEvent(*reply.Event)
		}
	}
	err = cmp.Or(c.conn.Close(), err)
	if ctx.Err() != nil {
		return Reply{}, UnansweredError{context.Cause(ctx)}
	}
	return Reply{}, UnansweredError{fmt.Errorf("the connection to the agent ended: %w", err)}
}

// errorOf keeps the kind, which becomes an exit code, within those that an agent may give.
func errorOf(reply Reply) error {
	kind := min(reply.Kind, fault.Refused)
	if kind <= 0 {
		kind = fault.Failed
	}
	return kind.Errorf("%s", reply.Error)
}

// UnansweredError means that the connection ended before the agent said how a request went.
type UnansweredError struct{ error }

func (e UnansweredError) Unwrap() error { return e.error }

// recordingReader tells a failure to read a blob from a failure to send it.
type recordingReader struct {
	from io.Reader
	err  error
}

func (r *recordingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if err != io.EOF { // only a bare EOF is the end
		r.err = err
	}
	return n, err
}
