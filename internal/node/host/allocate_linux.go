package host

import (
	"os"

	"golang.org/x/sys/unix"
)

// Allocate has a file take up disk space, up to a size, without writing to it.
func Allocate(file *os.File, size int64) error { return unix.Fallocate(int(file.Fd()), 0, 0, size) }
