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
// The path and the time of modification count too, for shared folders and FAT, which make up the others.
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

func stampOf(file string, status *unix.Stat_t) string {
	return fmt.Sprintf("%q %d %d %d %d", file, status.Ino, status.Size, status.Ctim.Nano(), status.Mtim.Nano())
}

func (s *sums) of(file string) (string, error) {
	var status unix.Stat_t
	if err := unix.Lstat(file, &status); err != nil {
		return "", &os.PathError{Op: "stat", Path: file, Err: err}
	}
	stamp := stampOf(file, &status)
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
	if hasSettled || known {
		s.set(stamp, sum)
	}
	return sum, nil
}

// wrote is for a file of the copy. Only a builder could change that, and none starts within a tick of a
// clock that counts less than seconds.
func (s *sums) wrote(file, sum string) {
	var status unix.Stat_t
	if unix.Lstat(file, &status) == nil && status.Ctim.Nsec != 0 {
		s.set(stampOf(file, &status), sum)
	}
}

func (s *sums) set(stamp, sum string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current[stamp] = sum
}

// save does nothing if there is no cache yet, since reading makes none.
func (s *sums) save() {
	if maps.Equal(s.earlier, s.current) {
		return
	}
	data, _ := json.Marshal(s.current) // it is text
	if atomicfile.WriteFile(s.file, data, 0o600) == nil {
		s.earlier = maps.Clone(s.current)
	}
}
