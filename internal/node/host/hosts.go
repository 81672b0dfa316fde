package host

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	blockStart = resource.NamesMarker + " The next apply undoes any edit between these lines.\n"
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
	h := ParseHosts(string(data))
	h.Path = path
	h.Exists = err == nil
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	return h, err
}

// ParseHosts parts Outfit's block from the rest.
func ParseHosts(text string) (h Hosts) {
	var block, rest strings.Builder
	inside := false
	for line := range strings.Lines(text) {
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
	return h
}

// With returns the file's text with another block.
func (h Hosts) With(block string) string {
	switch {
	case block == "":
		return h.Rest
	case h.Rest != "" && !strings.HasSuffix(h.Rest, "\n"):
		return h.Rest + "\n" + blockStart + block + blockEnd
	default:
		return h.Rest + blockStart + block + blockEnd
	}
}

// Replace gives the file another block.
func (h Hosts) Replace(block string) error {
	if h.Exists && h.Block == block {
		return nil
	}
	return ReplaceText(h.Path, h.With(block))
}

// Overwrite is Replace for a file that something has mounted. It is never empty in between.
func (h Hosts) Overwrite(block string) error { return OverwriteText(h.Path, h.With(block), sharedMode) }
