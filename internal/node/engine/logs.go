package engine

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/base/tail"
)

// Log writes some of a container's log. Following it ends when the container stops.
func (e *Engine) Log(ctx context.Context, name string, span tail.Span, output io.Writer) error {
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(span.Lines), Follow: span.Follow}
	if !span.Since.IsZero() {
		options.Tail, options.Since = "all", span.Since.Format(time.RFC3339Nano)
	}
	log, err := e.api.ContainerLogs(ctx, name, options)
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = stdcopy.StdCopy(output, output, log)
	return err
}

// Listed is a running container.
type Listed struct {
	Name, Image string
	Labels      map[string]string
}

// Running lists the containers that are.
func (e *Engine) Running(ctx context.Context) ([]Listed, error) {
	found, err := e.api.ContainerList(ctx, client.ContainerListOptions{})
	var listed []Listed
	for _, c := range found.Items {
		name := c.ID
		if len(c.Names) > 0 {
			name = strings.TrimPrefix(c.Names[0], "/")
		}
		listed = append(listed, Listed{name, c.Image, c.Labels})
	}
	return listed, err
}
