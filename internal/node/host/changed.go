package host

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// TouchChangedSince gives a new change time, and nothing else of note, to each file under a path that has changed since a
// time. A file that is written through memory, or twice in one tick of the clock, may otherwise differ and not show it.
func TouchChangedSince(ctx context.Context, root string, since time.Time) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		// What has gone meanwhile needs nothing.
		if err == nil && entry.Type().IsRegular() && unix.Lstat(path, &stat) == nil && !time.Unix(stat.Ctim.Unix()).Before(since) {
			_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{stat.Atim, {Nsec: omitTime}}, unix.AT_SYMLINK_NOFOLLOW)
		}
		return context.Cause(ctx)
	})
}

// omitTime is Linux's UTIME_OMIT.
const omitTime = 1<<30 - 2
