package advisory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
)

// checkEvery is how long a feed's answer is good for.
const checkEvery = time.Hour

var (
	errOffline = errors.New("--offline forbids asking for them")
	errOlder   = errors.New("the download is older than the last")
)

// failure is a failed refresh. It is remembered, so that each image doesn't try again.
type failure struct {
	at  time.Time
	err error
}

func recent(at, now time.Time) bool { return !at.After(now) && now.Sub(at) <= checkEvery }

// feed returns a feed's index, refreshed if that is due and can be done.
func (l *Library) feed(ctx context.Context, s source) (*index, error) {
	x, found, err := l.stored(s)
	if err != nil || found && (l.options.Offline || !x.records.Outdated && recent(l.checked(s), l.options.Now())) {
		return x, err
	}
	last, repeated := l.failures[s.name]
	repeated = repeated && recent(last.at, l.options.Now())
	if !repeated {
		last.err = l.refresh(ctx, s, whenDue)
		last.at = l.options.Now()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if last.err == nil {
			return l.written(s)
		}
		l.failures[s.name] = last
	}
	if !found {
		return nil, unavailableError(s, last.err)
	}
	if !repeated {
		l.options.Progress.Warn(refreshError(s, x, last.err).Error())
	}
	return x, nil
}

func unavailableError(s source, cause error) error {
	return fault.WithHint(fmt.Errorf("the advisories at %s can't be had: %w", s.shown, cause),
		"with no route to them, run `outfit advisories import` on a copy, then pass --offline or set "+
			"`gate.advisories: []`, which means imports only")
}

func refreshError(s source, old *index, cause error) error {
	if errors.Is(cause, errOlder) {
		cause = fmt.Errorf("%w (if it is meant to be, remove %s)", cause, old.file.Name())
	}
	return fmt.Errorf("the advisories at %s can't be refreshed: %w; the copy of %s stays in use",
		s.shown, cause, old.Built.UTC().Format(time.DateOnly))
}
