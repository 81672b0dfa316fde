package dockerapi

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/engine"
)

// Log writes some of a container's log. Following it ends when the container stops.
func (e *Client) Log(ctx context.Context, name string, span tail.Span, output io.Writer) error {
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(span.Lines), Follow: span.Follow}
	if !span.Since.IsZero() {
		options.Tail = "all"
		options.Since = span.Since.Format(time.RFC3339Nano)
	}
	log, err := e.api.ContainerLogs(ctx, name, options)
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = stdcopy.StdCopy(output, output, log)
	return err
}

// Running lists the running containers.
func (e *Client) Running(ctx context.Context) ([]engine.Summary, error) {
	return e.summaries(ctx, client.ContainerListOptions{})
}

// AllContainers lists the containers, running or not.
func (e *Client) AllContainers(ctx context.Context) ([]engine.Summary, error) {
	return e.summaries(ctx, client.ContainerListOptions{All: true})
}

func (e *Client) summaries(ctx context.Context, options client.ContainerListOptions) ([]engine.Summary, error) {
	found, err := e.api.ContainerList(ctx, options)
	var listed []engine.Summary
	for _, c := range found.Items {
		name := c.ID
		if len(c.Names) > 0 {
			name = strings.TrimPrefix(c.Names[0], "/")
		}
		listed = append(listed, engine.Summary{ID: c.ID, Name: name, Image: c.Image, Labels: c.Labels, Mounts: mountsOf(c.Mounts)})
	}
	return listed, err
}
