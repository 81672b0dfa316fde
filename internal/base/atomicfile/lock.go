package atomicfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
)

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("locked by another process")

const lockPoll = 50 * time.Millisecond

// Lock waits for the exclusive lock on path, which nobody holds for long. Closing the result
// releases it.
func Lock(path string) (io.Closer, error) { return flock(path, syscall.LOCK_EX) }

// TryLock is Lock, but returns ErrLocked rather than wait.
func TryLock(path string) (io.Closer, error) { return flock(path, syscall.LOCK_EX|syscall.LOCK_NB) }

// TryShare is TryLock for a lock that only an exclusive one keeps out.
func TryShare(path string) (io.Closer, error) { return flock(path, syscall.LOCK_SH|syscall.LOCK_NB) }

// Await tries for a lock until it has it or ctx ends. It calls waiting if it must wait.
func Await(ctx context.Context, try func(path string) (io.Closer, error), path string, waiting func()) (io.Closer, error) {
	for first := true; ; first = false {
		if lock, err := try(path); !errors.Is(err, ErrLocked) {
			return lock, err
		}
		if first {
			waiting()
		}
		if err := interrupt.Sleep(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
}

func flock(path string, how int) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		err = syscall.Flock(int(file.Fd()), how)
	}
	if err == nil {
		return held{file}, nil
	}
	_ = file.Close() // nothing was written
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

type held struct{ file *os.File }

// Close unlocks explicitly, because a child that has been forked but not yet started shares the
// descriptor, and would keep the lock for that moment.
func (h held) Close() error {
	return errors.Join(syscall.Flock(int(h.file.Fd()), syscall.LOCK_UN), h.file.Close())
}
