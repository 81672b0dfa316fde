package dockerapi

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"
)

// The sizes of a backlog are in chunks.
const (
	chunkSize    = 32 << 10
	usualBacklog = 8
	// finalBacklog is several times what an engine and the kernel hold between them.
	finalBacklog   = 256
	largestBacklog = 8 * finalBacklog
	// stallPoll is well within the time that Docker gives a reader.
	stallPoll = 200 * time.Millisecond
)

// backlog reads a process's output a little ahead of its reader, and all the rest once the process has ended.
// Docker drops what is still unread two seconds after that, and reports success: a dump that went over
// a slow link would lack its end.
type backlog struct {
	chunks chan []byte
	// taken is signalled when a chunk has been.
	taken chan struct{}
	rest  []byte
	// err is set before chunks is closed.
	err error
}

func readAhead(ctx context.Context, from io.Reader, running func(context.Context) (bool, error)) *backlog {
	b := &backlog{chunks: make(chan []byte, largestBacklog), taken: make(chan struct{}, 1)}
	go func() {
		defer close(b.chunks)
		b.err = b.fill(ctx, from, running)
		// An engine that closes the connection with input still unread resets it, after the last of the output.
		if errors.Is(b.err, syscall.ECONNRESET) {
			b.err = io.EOF
		}
		if ctx.Err() != nil {
			_, _ = io.Copy(io.Discard, from) // Podman can't end a process whose output is stuck
		}
	}()
	return b
}

func (b *backlog) fill(ctx context.Context, from io.Reader, running func(context.Context) (bool, error)) error {
	polls := time.NewTicker(stallPoll)
	defer polls.Stop()
	buffer := make([]byte, chunkSize)
	for extra := 0; ; {
		for len(b.chunks) >= min(usualBacklog+extra, largestBacklog) {
			select {
			case <-b.taken:
			case <-polls.C:
				extra = 0
				if mayHaveEnded(ctx, running) {
					extra = len(b.chunks) + finalBacklog
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		n, err := from.Read(buffer)
		if n > 0 {
			b.chunks <- slices.Clone(buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}

// mayHaveEnded takes silence for a yes, since Docker doesn't answer for a process while it waits for its reader.
func mayHaveEnded(ctx context.Context, running func(context.Context) (bool, error)) bool {
	ctx, cancel := context.WithTimeout(ctx, stallPoll)
	defer cancel()
	runs, err := running(ctx)
	return err != nil || !runs
}

func (b *backlog) Read(p []byte) (int, error) {
	if len(b.rest) == 0 {
		chunk, more := <-b.chunks
		if !more {
			return 0, b.err
		}
		b.rest = chunk
		select {
		case b.taken <- struct{}{}:
		default:
		}
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}
