package treecopy

import (
	"os"

	"golang.org/x/sys/unix"
)

func syncFileSystem(of *os.File) error { return unix.Syncfs(int(of.Fd())) }

func makeNode(folder *os.File, name string, mode uint32, device uint64) error {
	return unix.Mknodat(int(folder.Fd()), name, mode, int(device)) //nolint:gosec // both are small
}

// isInMemory reports whether a file's pages are never written back.
func isInMemory(file *os.File) bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &disk) != nil || disk.Type == unix.TMPFS_MAGIC
}
