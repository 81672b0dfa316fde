package host

import (
	"errors"

	"golang.org/x/sys/unix"
)

// ReadWatch notices when any process reads one of some files, through any mount.
type ReadWatch struct{ events int }

// WatchReads begins a watch, which must be closed.
func WatchReads(paths []string) (*ReadWatch, error) {
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	watch := &ReadWatch{events}
	for _, path := range paths {
		// A file that is mapped into memory is only seen to be closed.
		if _, err := unix.InotifyAddWatch(events, path, unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE); err != nil {
			return nil, errors.Join(err, watch.Close())
		}
	}
	return watch, nil
}

// Unread is true only if it is known that no file has been read since the watch began.
func (w *ReadWatch) Unread() bool {
	waiting, err := unix.IoctlGetInt(w.events, unix.TIOCINQ)
	return err == nil && waiting == 0
}

// Close ends the watch.
func (w *ReadWatch) Close() error { return unix.Close(w.events) }
