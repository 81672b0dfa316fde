// Package tail keeps the end of a program's output, to show it when the program fails.
package tail

import (
	"fmt"
	"strings"
	"sync"
)

const (
	keptBytes = 8 << 10
	keptLines = 20
)

// Buffer keeps the last few kilobytes written to it. It is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p[max(len(p)-keptBytes, 0):]...)
	b.data = b.data[max(len(b.data)-keptBytes, 0):]
	return len(p), nil
}

// String returns the last lines.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(b.data), "\r\n", "\n")), "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(len(lines)-keptLines, 0):], "\n"), "?")
}

// Explain returns err with the output under it, or nil if err is.
func (b *Buffer) Explain(err error) error {
	output := b.String()
	if err == nil || output == "" {
		return err
	}
	return fmt.Errorf("%w\n  | %s", err, strings.ReplaceAll(output, "\n", "\n  | "))
}
