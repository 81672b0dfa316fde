//go:build !linux

package host

import "errors"

// ReadWatch is only for Linux.
type ReadWatch struct{}

// WatchReads is only for Linux.
func WatchReads([]string) (*ReadWatch, error) { return nil, errors.ErrUnsupported }

// Unread is never known.
func (*ReadWatch) Unread() bool { return false }

// Close does nothing.
func (*ReadWatch) Close() error { return nil }
