// Package tail keeps the end of a program's output, to show it when the program fails.
package tail

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
)

const (
	keptBytes = 8 << 10
	keptLines = 20
	// mostDropped is how much is dropped, at most, of a line whose start has been cut off.
	mostDropped = 1 << 10
)

// Buffer keeps the last few kilobytes written to it. It is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	data []byte
	cut  bool
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cut = b.cut || len(b.data)+len(p) > keptBytes
	b.data = append(b.data, p[max(len(p)-keptBytes, 0):]...)
	b.data = b.data[max(len(b.data)-keptBytes, 0):]
	return len(p), nil
}

// String returns the last lines.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := string(b.data)
	if b.cut {
		// Drop the partial first line: the end of a secret would escape redaction.
		text = text[cmp.Or(strings.IndexByte(text[:mostDropped], '\n')+1, mostDropped):]
	}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")), "\n")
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
