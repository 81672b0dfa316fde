package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

// Inspect compares the node with a declaration.
func (c *Client) Inspect(ctx context.Context, declaration resource.Declaration) (Report, error) {
	return c.report(ctx, Request{Inspect: &declaration})
}

// Status compares the node with what it was last given, and runs its checks.
func (c *Client) Status(ctx context.Context) (Report, error) {
	return c.report(ctx, Request{Status: true})
}

// Health tries the checks of some modules, once each. It fills in only the report's Failing.
func (c *Client) Health(ctx context.Context, modules []string) (Report, error) {
	return c.report(ctx, Request{Health: modules})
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
	if err != nil {
		return err
	}
	if reply.Keys == nil || !reply.Keys.Whole() {
		return errors.New("the agent sent no keys")
	}
	c.Keys = *reply.Keys
	return nil
}

// Reseal returns one of the node's secrets, sealed to other keys.
func (c *Client) Reseal(ctx context.Context, reseal Reseal) (string, error) {
	reply, err := c.call(ctx, Request{Reseal: &reseal}, nil)
	if reply.Resealed == "" {
		return "", cmp.Or(err, errors.New("the agent sent no secret"))
	}
	return reply.Resealed, err
}

// Begin returns the blobs that the node lacks.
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

// Skip has Apply pass over some resources' steps.
func (c *Client) Skip(ctx context.Context, keys []resource.Key) error {
	_, err := c.call(ctx, Request{Skip: keys}, nil)
	return err
}

// Apply runs steps until that many are done.
func (c *Client) Apply(ctx context.Context, until int, onEvent func(Event)) error {
	_, err := c.call(ctx, Request{Apply: &until}, onEvent)
	return err
}

// Logs hands over a module's log lines as events.
func (c *Client) Logs(ctx context.Context, logs Logs, onEvent func(Event)) error {
	_, err := c.call(ctx, Request{Logs: &logs}, onEvent)
	return err
}

// Restart starts some workloads afresh. It returns those that it got through, even with an error.
func (c *Client) Restart(ctx context.Context, target Target, onEvent func(Event)) ([]Restarted, error) {
	reply, err := c.call(ctx, Request{Restart: &target}, onEvent)
	return reply.Restarted, err
}

// Recall returns the node's copy of the state, or nil if it has none.
func (c *Client) Recall(ctx context.Context) (*journal.Copy, error) {
	reply, err := c.call(ctx, Request{Recall: true}, nil)
	return reply.Copy, err
}

// OpenFiles returns what each sealed text holds, or nothing for one that the node can't open.
func (c *Client) OpenFiles(ctx context.Context, sealed []string) ([][]byte, error) {
	reply, err := c.call(ctx, Request{OpenFiles: sealed}, nil)
	if err != nil {
		return nil, err
	}
	if len(reply.Files) != len(sealed) {
		return nil, errors.New("the agent didn't answer for each of the private files")
	}
	return reply.Files, nil
}

// Quote returns the TPM's answer, unverified.
func (c *Client) Quote(ctx context.Context, challenge resource.Challenge) (resource.Quote, error) {
	reply, err := c.call(ctx, Request{Quote: &challenge}, nil)
	if reply.Quote == nil {
		return resource.Quote{}, cmp.Or(err, errors.New("the agent sent no quote"))
	}
	return *reply.Quote, err
}

// Lock takes the node's lock.
func (c *Client) Lock(ctx context.Context, lock Lock) error {
	_, err := c.call(ctx, Request{Lock: &lock}, nil)
	return err
}

// Confirm moves a release to a stage at which the node's timer leaves it alone.
func (c *Client) Confirm(ctx context.Context, release resource.Release) error {
	_, err := c.call(ctx, Request{Confirm: &release}, nil)
	return err
}

// Revert returns nil if the node has stopped before one of the later modules.
func (c *Client) Revert(ctx context.Context, revert Revert, onEvent func(Event)) (*resource.Reversion, error) {
	reply, err := c.call(ctx, Request{Revert: &revert}, onEvent)
	return reply.Reversion, err
}

// Keep gives the node its copy of the state.
func (c *Client) Keep(ctx context.Context, keep Keep, onEvent func(Event)) error {
	_, err := c.call(ctx, Request{Keep: &keep}, onEvent)
	return err
}
