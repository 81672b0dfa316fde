package host

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/node/machine"
)

const (
	blockStart = "# BEGIN Outfit's names. The next apply undoes any edit between these lines.\n"
	blockEnd   = "# END Outfit's names.\n"
)

// Hosts is the hosts file at a real path.
type Hosts struct {
	Path string
	machine.Hosts
}

// ReadHosts takes a missing file for an empty one.
func ReadHosts(path string) (Hosts, error) {
	data, err := os.ReadFile(path)
	h := Hosts{Path: path}
	h.Exists = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	var block, rest strings.Builder
	inside := false
	for line := range strings.Lines(string(data)) {
		// Only lines that look like Outfit's count as its block, so a lost end marker deletes nobody else's.
		switch fields := strings.Fields(line); {
		case line == blockStart || line == blockEnd:
			inside = line == blockStart
		case inside && len(fields) == 2 && strings.HasSuffix(fields[1], ".internal"):
			block.WriteString(line)
		default:
			rest.WriteString(line)
		}
	}
	h.Block = block.String()
	h.Rest = rest.String()
	return h, err
}

func (h Hosts) with(block string) string {
	switch {
	case block == "":
		return h.Rest
	case h.Rest != "" && !strings.HasSuffix(h.Rest, "\n"):
		return h.Rest + "\n" + blockStart + block + blockEnd
	default:
		return h.Rest + blockStart + block + blockEnd
	}
}

// Replace gives the file another block in one step, unless the file is itself a mount.
func (h Hosts) Replace(block string) error {
	if h.Exists && h.Block == block {
		return nil
	}
	path := h.Path
	mode := fs.FileMode(0o644)
	owner := machine.Unchanged
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		if CanChangeOwners() {
			owner = ownerOf(info)
		}
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
	}
	// The temporary name is always the same, so that one which a killed agent left is removed here.
	tempPath := filepath.Join(filepath.Dir(path), tempName(filepath.Base(path)))
	_ = os.Remove(tempPath)
	temp, err := os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = atomicfile.Commit(temp, path, func() error {
			_, err := io.WriteString(temp, h.with(block))
			return errors.Join(err, temp.Chown(owner.UID, owner.GID), temp.Chmod(mode))
		})
	}
	if errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EROFS) {
		return h.Overwrite(block)
	}
	return err
}

// Overwrite is Replace for a file that something has mounted. It is never empty in between.
func (h Hosts) Overwrite(block string) error {
	file, err := os.OpenFile(h.Path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	content := h.with(block)
	_, err = file.WriteString(content)
	if err == nil {
		err = errors.Join(file.Truncate(int64(len(content))), file.Chmod(0o644), file.Sync())
	}
	return errors.Join(err, file.Close())
}
