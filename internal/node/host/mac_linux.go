package host

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// addressWasSet is the kernel's NET_ADDR_SET, as sysfs prints it.
const addressWasSet = "3\n"

// KeepMACAddresses has each interface with a prefix keep the MAC address that it has now.
func KeepMACAddresses(prefix string) error {
	files, err := filepath.Glob("/sys/class/net/" + prefix + "*/addr_assign_type")
	for _, file := range files {
		if kind, _ := os.ReadFile(file); string(kind) != addressWasSet {
			name := filepath.Base(filepath.Dir(file))
			err = errors.Join(err, keepMACAddress(name))
		}
	}
	return err
}

func keepMACAddress(name string) error {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket) //nolint:errcheck // nothing was written
	// The first call leaves the address in the request, for the second.
	if err := unix.IoctlIfreq(socket, unix.SIOCGIFHWADDR, request); err != nil {
		return err
	}
	return unix.IoctlIfreq(socket, unix.SIOCSIFHWADDR, request)
}
