package advisory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/scan/osv"
)

const (
	maxRecordBytes   = 64 << 20
	maxUnpackedBytes = 64 << 30
	// maxParsers bounds memory, as each may hold a record of the largest size.
	maxParsers = 4
)

var errRecordTooLarge = errors.New("it is larger than the limit of 64 MiB")

// reader parses records on several cores, and hands them to add one at a time. A record
// that can't be read fails the whole, as it might be the one that matters.
type reader struct {
	add func(*osv.Record) error
	now time.Time

	mu      sync.Mutex
	records int
	// newest is the latest date that isn't in the future.
	newest time.Time
}

// parse yields one record.
type parse func(*unpacker) (*osv.Record, error)

// files reads local files. Each zip or OVAL file is a collection, and the loose records are another.
func (in *reader) files(ctx context.Context, names []string) ([]osv.Summary, error) {
	var summaries []osv.Summary
	var loose []string
	for _, name := range names {
		var tally *osv.Tally
		var generated time.Time
		var err error
		switch {
		case isZip(name):
			tally, err = in.zip(ctx, name, unreadable(name))
		case isOVAL(name):
			tally, generated, err = in.oval(ctx, name, isBzip2(name), unreadable(name))
		default:
			loose = append(loose, name)
			continue
		}
		if err != nil {
			return nil, err
		}
		summaries = append(summaries, freshened(tally.Summaries(), generated, in.now)...)
	}
	tally, err := in.loose(ctx, loose, unreadable)
	return append(summaries, tally.Summaries()...), err
}

func formatOf(name string) string {
	if isOVAL(name) {
		return "Oracle's OVAL"
	}
	return "OSV's JSON"
}

// wrapError says where a record that can't be read came from. It isn't used for failures to write the index.
type wrapError func(error) error

func unreadable(name string) wrapError {
	return func(err error) error {
		return fmt.Errorf("the advisory %s can't be read as %s: %w; repair or remove it", name, formatOf(name), err)
	}
}

func (in *reader) loose(ctx context.Context, names []string, wrapFor func(name string) wrapError) (*osv.Tally, error) {
	return in.run(ctx, func(queue func(parse) bool) error {
		for _, name := range names {
			if !queue(func(u *unpacker) (*osv.Record, error) { return wrapFor(name).parse(u.file(name)) }) {
				break
			}
		}
		return nil
	})
}

func (in *reader) zip(ctx context.Context, name string, wrap wrapError) (*osv.Tally, error) {
	file, size, err := openSized(name)
	if err != nil {
		return nil, wrap(err)
	}
	defer file.Close()
	return in.run(ctx, func(queue func(parse) bool) error {
		unpacked := int64(0)
		err := eachMember(file, size, func(m member) error {
			if !isRecord(m.name) || strings.HasSuffix(m.name, "/") {
				return nil
			}
			unpacked += min(m.size, maxRecordBytes)
			if unpacked > maxUnpackedBytes {
				return errors.New("it unpacks to more than the limit of 64 GiB")
			}
			inside := wrapError(func(err error) error { return wrap(fmt.Errorf("%s: %w", m.name, err)) })
			if !queue(func(u *unpacker) (*osv.Record, error) { return inside.parse(u.member(file, m)) }) {
				return context.Canceled
			}
			return nil
		})
		if err == nil || errors.Is(err, context.Canceled) {
			return nil // run knows why the queue stopped
		}
		return wrap(err)
	})
}

func (wrap wrapError) parse(data []byte, err error) (*osv.Record, error) {
	if err != nil {
		return nil, wrap(err)
	}
	data = yamldoc.UTF8(data)
	if err := yamldoc.CheckEncoding(data); err != nil {
		return nil, wrap(err)
	}
	record, err := osv.ParseRecord(data)
	if err != nil {
		return nil, wrap(err)
	}
	return record, nil
}

// run takes in the records that produce queues, and tallies them as one collection.
func (in *reader) run(ctx context.Context, produce func(queue func(parse) bool) error) (*osv.Tally, error) {
	tally := &osv.Tally{}
	group, running := errgroup.WithContext(ctx)
	queue := make(chan parse, 256)
	group.Go(func() error {
		defer close(queue)
		return produce(func(p parse) bool {
			select {
			case queue <- p:
				return true
			case <-running.Done():
				return false
			}
		})
	})
	for range min(runtime.GOMAXPROCS(0), maxParsers) {
		group.Go(func() error { return in.drain(running, queue, tally) })
	}
	if err := group.Wait(); err != nil {
		return tally, err
	}
	return tally, ctx.Err()
}

func (in *reader) drain(ctx context.Context, queue <-chan parse, tally *osv.Tally) error {
	u := newUnpacker()
	for next := range queue {
		record, err := next(u)
		if err == nil {
			err = in.take(record, tally)
		}
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (in *reader) take(record *osv.Record, tally *osv.Tally) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.records++
	if record.Modified.After(in.newest) && !record.Modified.After(in.now) {
		in.newest = record.Modified
	}
	tally.Add(record, in.now)
	return in.add(record)
}

func (u *unpacker) file(name string) ([]byte, error) {
	file, size, err := openSized(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return u.read(file, size)
}

func openSized(name string) (*os.File, int64, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}
