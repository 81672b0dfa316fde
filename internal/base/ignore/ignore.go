// Package ignore tells which files git ignores, and which stay out of an image or a package.
// It needs neither git nor Docker.
package ignore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

// readText returns a file as UTF-8, however an editor saved it, or "" if there is no such file.
func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	data = yamldoc.UTF8(data)
	if err := yamldoc.CheckEncoding(data); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return string(data), nil
}

// within returns a path as it is from a folder, if it is that folder or lies in it.
func within(folder, path string) (name string, inside bool) {
	name, err := filepath.Rel(folder, path)
	return name, err == nil && filepath.IsLocal(name)
}
