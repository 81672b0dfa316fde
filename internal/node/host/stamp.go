package host

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/node/volume"
)

// MeasureAndStamp is Measure, and also stamps the files that count. It goes by ctime, which
// unlike mtime no copy preserves. The Stamp is zero if there is no such file.
func MeasureAndStamp(ctx context.Context, folder string, limit int, skip func(path string) bool) (volume.Size, volume.Stamp) {
	var changed atomic.Int64 // read while a walk hangs
	size := Measure(ctx, folder, limit, func(path string) bool {
		if skip(path) {
			return true
		}
		var file unix.Stat_t
		if unix.Lstat(path, &file) == nil {
			changed.Store(max(changed.Load(), file.Ctim.Nano()))
		}
		return false
	})
	var top unix.Stat_t
	if changed.Load() == 0 || unix.Stat(folder, &top) != nil {
		return size, volume.Stamp{}
	}
	return size, volume.Stamp{Identity: fmt.Sprint(top.Ino, "-", top.Ctim.Nano()), Changed: changed.Load()}
}
