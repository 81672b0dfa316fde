//go:build !linux

package treecopy

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func syncFileSystem(*os.File) error { return unix.Sync() }

func makeNode(*os.File, string, uint32, uint64) error { return errors.ErrUnsupported }

func isInMemory(*os.File) bool { return true }
