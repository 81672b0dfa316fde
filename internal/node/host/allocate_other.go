//go:build !linux

package host

import (
	"errors"
	"os"
)

// Allocate is only for Linux.
func Allocate(*os.File, int64) error { return errors.ErrUnsupported }
