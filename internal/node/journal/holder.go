package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// ErrHeld means that another process has the node's lock.
var ErrHeld = errors.New("another apply is running on this node")

// ByTimer is the Purpose of the node's own timer.
const ByTimer = "timer"

// Holder is who has the node's lock.
type Holder struct {
	PID int
	// Purpose is a release's id, or ByTimer.
	Purpose string
}

// writeHolder writes over the lock's file in place, which takes no new space on a full disk.
func writeHolder(folder, purpose string) error {
	file, err := os.OpenFile(filepath.Join(folder, lockFile), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%-10d %-64s\n", os.Getpid(), purpose)
	return errors.Join(err, file.Close())
}

// HolderOf means something only while the lock is held.
func HolderOf(folder string) (holder Holder) {
	written, _ := os.ReadFile(filepath.Join(folder, lockFile))
	_, _ = fmt.Sscan(string(written), &holder.PID, &holder.Purpose) // it stays zero until the holder has written
	return holder
}

// Heartbeat shows that the lock's holder still hears from Outfit.
func Heartbeat(folder string) {
	_ = os.Chtimes(filepath.Join(folder, lockFile), time.Time{}, time.Now()) // if this fails, the timer runs out
}

// LastHeartbeat is only to be compared with an earlier answer, since the clock may have been set.
func LastHeartbeat(folder string) time.Time {
	info, err := os.Stat(filepath.Join(folder, lockFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
