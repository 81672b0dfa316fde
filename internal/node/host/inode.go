package host

import (
	"os"
	"syscall"
)

// Inode returns the number of what a real path leads to, or 0 if it leads nowhere.
func Inode(path string) uint64 {
	if info, err := os.Stat(path); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return stat.Ino
		}
	}
	return 0
}
