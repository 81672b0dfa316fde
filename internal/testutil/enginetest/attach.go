package enginetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
)

// ExecAttached implements engine.Engine.
func (f *Fake) ExecAttached(ctx context.Context, name string, command engine.Command, streams engine.Streams) (int, error) {
	f.mu.Lock()
	c := f.containers[name]
	runs := c != nil && c.status == engine.Running
	f.mu.Unlock()
	if !runs {
		return 0, fmt.Errorf("the container %s is not running", name)
	}
	return f.converse(ctx, c, command, streams)
}

// StartAttached implements engine.Engine.
func (f *Fake) StartAttached(ctx context.Context, name string, streams engine.Streams) (int, error) {
	var c *container
	err := f.change(ctx, "start", name, func() error {
		c = f.containers[name]
		if c == nil {
			return errNoContainer(name)
		}
		if !c.spec.Attached {
			return errors.New("the container wasn't made to be attached to")
		}
		if err := f.attach(c); err != nil {
			return err
		}
		c.ended = make(chan struct{})
		c.started = time.Now()
		c.status = engine.Running
		return nil
	})
	if err != nil {
		return 0, err
	}
	status, err := f.converse(ctx, c, engine.Command{Args: slices.Concat(c.spec.Entrypoint, c.spec.Command)}, streams)
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.isUp() {
		c.end(status)
	}
	return status, err
}

// converse is run with streams. It also knows `cat`, and `>&2` after a command.
func (f *Fake) converse(ctx context.Context, c *container, command engine.Command, streams engine.Streams) (status int, _ error) {
	streams.Started()
	script := strings.Join(command.Args, " ")
	if len(command.Args) == 3 && path.Base(command.Args[0]) == "sh" {
		script = command.Args[2]
	}
	for line := range strings.SplitSeq(script, "; ") {
		to := streams.Stdout
		line, isError := strings.CutSuffix(line, " >&2")
		if isError && streams.Terminal == nil {
			to = streams.Stderr
		}
		if line == "cat" {
			if _, err := io.Copy(to, streams.Stdin); err != nil {
				return 0, err
			}
			continue
		}
		var output bytes.Buffer
		var stays bool
		var err error
		f.mu.Lock()
		status, stays = f.run(c, Shell(line), command.Env, &output)
		if stays {
			status, err = killed, f.awaitEnd(ctx, c)
		}
		f.mu.Unlock()
		if err == nil {
			_, err = output.WriteTo(to)
		}
		if err != nil || stays || strings.HasPrefix(line, "exit ") {
			return status, err
		}
	}
	return status, nil
}
