package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/fault"
)

// Client is Outfit's end. It serves one request at a time.
type Client struct {
	Hello
	conn io.ReadWriteCloser
}

// Greet waits for the agent's Hello. conn's Close must be safe to call more than once and
// during a Read, and returns why the other end failed, if it knows.
func Greet(ctx context.Context, conn io.ReadWriteCloser) (*Client, error) {
	c := &Client{conn: conn}
	reply, err := c.exchange(ctx, func() error { return nil }, nil)
	if err == nil && (reply.Hello == nil || reply.Hello.Protocol != Version) {
		err = fmt.Errorf("the agent doesn't speak protocol %d; use the agent that was built with this Outfit", Version)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.Hello = *reply.Hello
	return c, nil
}

// Close ends the agent, and so its lock.
func (c *Client) Close() {
	_ = c.conn.Close() // each request has had its own answer
}

// Inspect compares the node with a declaration.
func (c *Client) Inspect(ctx context.Context, declaration decl.Declaration) (Report, error) {
	return c.report(ctx, Request{Inspect: &declaration})
}

// Status compares the node with what it was last given, and runs its checks.
func (c *Client) Status(ctx context.Context) (Report, error) {
	return c.report(ctx, Request{Status: true})
}

func (c *Client) report(ctx context.Context, request Request) (Report, error) {
	reply, err := c.call(ctx, request, nil)
	if err != nil {
		return Report{}, err
	}
	if reply.Report == nil {
		return Report{}, errors.New("the agent sent no report")
	}
	for _, applied := range reply.Report.Applied {
		if applied.Resource.Body == nil {
			return Report{}, errors.New("the agent's report has an entry with no resource")
		}
	}
	return *reply.Report, nil
}

// Enrol has the node make its keys, and puts the public ones into the Hello.
func (c *Client) Enrol(ctx context.Context, enrol Enrol) error {
	reply, err := c.call(ctx, Request{Enrol: &enrol}, nil)
	if err == nil && (reply.Keys == nil || !reply.Keys.Whole()) {
		return errors.New("the agent sent no keys")
	} else if err == nil {
		c.Keys = *reply.Keys
	}
	return err
}

// Begin takes the node's lock and returns the blobs that it lacks.
func (c *Client) Begin(ctx context.Context, begin Begin) ([]v1.Descriptor, error) {
	reply, err := c.call(ctx, Request{Begin: &begin}, nil)
	return reply.Missing, err
}

// Send gives the node a blob, which it verifies.
func (c *Client) Send(ctx context.Context, blob v1.Descriptor, content io.Reader) error {
	source := &recordingReader{from: content}
	_, err := c.exchange(ctx, func() error {
		if err := Write(c.conn, Request{Blob: &blob}); err != nil {
			return err
		}
		sent, err := io.Copy(c.conn, source)
		if err == nil && sent != blob.Size {
			source.err = fmt.Errorf("%s has %d bytes, not %d", blob.Digest, sent, blob.Size)
		}
		return cmp.Or(source.err, err)
	}, nil)
	return cmp.Or(source.err, err)
}

// Prepare gets the images ready.
func (c *Client) Prepare(ctx context.Context, onEvent func(Event)) error {
	_, err := c.call(ctx, Request{Prepare: true}, onEvent)
	return err
}

// Apply runs steps until that many are done.
func (c *Client) Apply(ctx context.Context, until int, onEvent func(Event)) error {
	_, err := c.call(ctx, Request{Apply: &until}, onEvent)
	return err
}

func (c *Client) call(ctx context.Context, request Request, onEvent func(Event)) (Reply, error) {
	return c.exchange(ctx, func() error { return Write(c.conn, request) }, onEvent)
}

func (c *Client) exchange(ctx context.Context, send func() error, onEvent func(Event)) (Reply, error) {
	defer context.AfterFunc(ctx, c.Close)()
	err := send()
	for err == nil {
		var reply Reply
		switch reply, err = Read[Reply](c.conn); {
		case err != nil:
		case reply.Error != "":
			return reply, cmp.Or(min(max(reply.Kind, 0), fault.Refused), fault.Failed).Errorf("%s", reply.Error)
		case reply.Event == nil:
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
