package layer

import (
	"errors"
	"io"
)

const (
	chunkBytes  = 256 << 10
	chunksAhead = 8
)

// aheadReader unpacks on a core of its own while its reader works on what came before.
type aheadReader struct {
	filled   chan chunk
	emptied  chan []byte
	stopped  chan struct{}
	current  chunk
	offset   int
	position int64
}

type chunk struct {
	data []byte
	err  error
}

func readAhead(source io.Reader) *aheadReader {
	a := &aheadReader{filled: make(chan chunk, chunksAhead), emptied: make(chan []byte, chunksAhead+3), stopped: make(chan struct{})}
	go func() {
		defer close(a.filled)
		for {
			next := a.fill(source)
			select {
			case a.filled <- next:
			case <-a.stopped:
				return
			}
			if next.err != nil {
				return
			}
		}
	}()
	return a
}

// fill is not io.ReadFull, which would make a stream's proper end look like a broken one.
func (a *aheadReader) fill(source io.Reader) (next chunk) {
	select {
	case next.data = <-a.emptied:
	default:
		next.data = make([]byte, 0, chunkBytes)
	}
	for len(next.data) < chunkBytes && next.err == nil {
		select {
		case <-a.stopped:
			return chunk{err: io.ErrClosedPipe}
		default:
		}
		var n int
		n, next.err = source.Read(next.data[len(next.data):chunkBytes])
		next.data = next.data[:len(next.data)+n]
	}
	return next
}

func (a *aheadReader) Read(p []byte) (int, error) {
	data, err := a.take(int64(len(p)))
	return copy(p, data), err
}

// Seek only skips forward. It lets package tar pass over a file without copying it.
func (a *aheadReader) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekCurrent || offset < 0 {
		return 0, errors.ErrUnsupported
	}
	// As with a file, it is the Read that follows which reports an early end.
	end := a.position + offset
	for a.position < end {
		skipped, _ := a.take(end - a.position)
		if len(skipped) == 0 {
			break
		}
	}
	return a.position, nil
}

// take returns at most limit of the next bytes.
func (a *aheadReader) take(limit int64) ([]byte, error) {
	for a.offset == len(a.current.data) {
		if a.current.err != nil {
			return nil, a.current.err
		}
		if a.current.data != nil {
			a.emptied <- a.current.data[:0]
		}
		a.current = <-a.filled
		a.offset = 0
	}
	data := a.current.data[a.offset:]
	data = data[:min(int64(len(data)), limit)]
	a.offset += len(data)
	a.position += int64(len(data))
	return data, nil
}

// stop returns once the source is no longer being read.
func (a *aheadReader) stop() {
	close(a.stopped)
	for open := true; open; {
		_, open = <-a.filled
	}
}
