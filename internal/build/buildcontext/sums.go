package buildcontext

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/base/atomicfile"
)

// settleTime is the coarsest tick of a file system's clock. A file that changed within it could change again unseen.
const settleTime = 2 * time.Second

// sums remembers files' digests by their inode, size and change time, which no build tool can set.
type sums struct {
	file    string
	earlier map[string]string

	mu      sync.Mutex
	current map[string]string
}

func readSums(file string) *sums {
	s := &sums{file: file, current: map[string]string{}}
	data, _ := os.ReadFile(file) // without it, every file is read
	if json.Unmarshal(data, &s.earlier) != nil {
		s.earlier = nil
	}
	return s
}

func (s *sums) of(file string) (string, error) {
	var status unix.Stat_t
	if err := unix.Lstat(file, &status); err != nil {
		return "", &os.PathError{Op: "stat", Path: file, Err: err}
	}
	stamp := fmt.Sprintf("%d %d %d %d", status.Dev, status.Ino, status.Size, status.Ctim.Nano())
	hasSettled := time.Since(time.Unix(status.Ctim.Unix())) > settleTime
	sum, known := s.earlier[stamp]
	if !known {
		content, err := os.Open(file)
		if err != nil {
			return "", err
		}
		defer content.Close()
		id, err := digest.FromReader(content)
		if err != nil {
			return "", err
		}
		sum = id.Encoded()
	}
	if hasSettled {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.current[stamp] = sum
	}
	return sum, nil
}

func (s *sums) save() {
	if !maps.Equal(s.earlier, s.current) {
		data, _ := json.Marshal(s.current)            // it is text
		_ = atomicfile.WriteFile(s.file, data, 0o600) // there may be no cache yet, and reading makes none
	}
}
