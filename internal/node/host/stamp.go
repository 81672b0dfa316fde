package host

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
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
	return size, volume.Stamp{Identity: identityOf(&top), Changed: changed.Load()}
}

// largestCompared bounds the files that are known by their content.
const largestCompared = 1 << 20

// StampFile stamps one file. Equal small ones, such as each machine's copy of some configuration, have
// one Identity. The Stamp is zero if the file can't be found.
func StampFile(path string) volume.Stamp {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil {
		return volume.Stamp{}
	}
	stamp := volume.Stamp{Identity: identityOf(&file), Changed: file.Ctim.Nano()}
	if file.Size <= largestCompared {
		if content, err := os.ReadFile(path); err == nil {
			stamp.Identity = digest.FromBytes(content).String()
		}
	}
	return stamp
}

func identityOf(stat *unix.Stat_t) string { return fmt.Sprint(stat.Ino, "-", stat.Ctim.Nano()) }
