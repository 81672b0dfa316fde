package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
)

// Sweep removes what killed writers left in a folder. The caller must be its only writer. What can't be
// removed harms nothing, and is tried again next time.
func Sweep(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), TempPrefix) {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
