//go:build !linux

package host

import "errors"

// KeepMACAddresses is only for Linux.
func KeepMACAddresses(string) error { return errors.ErrUnsupported }
