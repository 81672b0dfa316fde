package enginetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing/iotest"
	"time"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

// attachment runs a script with streams, in one of the two ways.
type attachment func(ctx context.Context, script string, streams engine.Streams) (int, error)

// attachments share a volume at /data with the running container "host".
func (s suite) attachments() map[string]attachment {
	volumes := []resource.Volume{{Source: "contract_attached", Target: "/data"}}
	host := specOf("host", "sleep 999")
	host.Volumes = volumes
	s.start(host)
	return map[string]attachment{
		"exec": func(ctx context.Context, script string, streams engine.Streams) (int, error) {
			return s.engine.ExecAttached(ctx, "host", engine.Command{Args: Shell(script)}, streams)
		},
		"start": func(ctx context.Context, script string, streams engine.Streams) (int, error) {
			spec := specOf("guest-"+rand.Text(), script)
			spec.Volumes = volumes
			spec.Attached = true
			spec.Logging.Driver = "none"
			s.create(spec)
			return s.engine.StartAttached(ctx, spec.Name, streams)
		},
	}
}

func streamsOf(input io.Reader, stdout, stderr io.Writer) engine.Streams {
	return engine.Streams{Stdin: input, Stdout: stdout, Stderr: stderr, Started: func() {}}
}

// lateReader takes nothing for longer than Docker waits for a reader, once only some of the output is still to come.
type lateReader struct {
	taken   bytes.Buffer
	stallAt int
}

func (w *lateReader) Write(p []byte) (int, error) {
	if w.stallAt > 0 && w.taken.Len() >= w.stallAt {
		w.stallAt = 0
		time.Sleep(3 * time.Second)
	}
	return w.taken.Write(p)
}

func (s suite) streams() {
	input := make([]byte, 8<<20)
	_, _ = rand.Read(input) // it never fails
	const detachKeys = "\x10\x11"
	for way, run := range s.attachments() {
		var stdout lateReader
		var stderr strings.Builder
		if _, isFake := s.engine.(*Fake); !isFake {
			stdout.stallAt = len(input) - 1<<20
		}
		keys := iotest.OneByteReader(strings.NewReader(detachKeys))
		status, err := run(s.Context(), "cat; echo apart >&2; exit 7", streamsOf(io.MultiReader(keys, bytes.NewReader(input)), &stdout, &stderr))
		if err != nil || status != 7 || stderr.String() != "apart\n" || stdout.taken.String() != detachKeys+string(input) {
			s.Errorf("%s: status %d, error %v, %d bytes of output, and the errors %q", way, status, err, stdout.taken.Len(), &stderr)
		}

		var output strings.Builder
		status, err = run(s.Context(), "echo unread", streamsOf(bytes.NewReader(input), &output, &output))
		isOwnedUp := s.engine.Name() == engine.Podman && strings.Contains(fmt.Sprint(err), "dropped the end of its output")
		if !isOwnedUp && (err != nil || status != 0 || output.String() != "unread\n") {
			s.Errorf("%s, with input that isn't read: status %d, error %v, output %q", way, status, err, &output)
		}
	}
}

func (s suite) brokenStreams() {
	lost := errors.New("lost")
	for way, run := range s.attachments() {
		input := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(lost))
		if _, err := run(s.Context(), "cat; touch /data/whole", streamsOf(input, io.Discard, io.Discard)); !errors.Is(err, lost) {
			s.Errorf("%s, with input that breaks off: %v", way, err)
		}
		ctx, cancel := context.WithCancelCause(s.Context())
		streams := streamsOf(strings.NewReader(""), io.Discard, io.Discard)
		streams.Started = func() { cancel(lost) }
		if _, err := run(ctx, "sleep 999", streams); !errors.Is(err, lost) {
			s.Errorf("%s, when the caller has gone: %v", way, err)
		}
		cancel(nil)
	}
	s.fails("taking broken input for the whole", s.exec("host", "test -e /data/whole"))
	if running, err := s.engine.Running(s.Context()); err != nil || len(running) != 1 {
		s.Errorf("running: %+v, %v", running, err)
	}
}
