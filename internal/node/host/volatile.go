package host

import (
	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/node/resource"
)

// IsVolatile reports whether a boot loses what is at p, while it keeps Outfit's own folder.
func (h Host) IsVolatile(p resource.Path) bool {
	// Many systems empty /tmp at boot even if it is on a disk.
	if p.Within("/run") || p.Within("/tmp") {
		return true
	}
	folder, device := h.nearestFolder(p)
	_, ownDevice := h.nearestFolder(resource.StateFolder)
	return device != ownDevice && isInMemory(folder)
}

// nearestFolder returns the real path of the closest folder above p that exists, and its file system.
func (h Host) nearestFolder(p resource.Path) (folder string, device uint64) {
	for {
		p = p.Parent()
		var found unix.Stat_t
		if err := unix.Stat(h.Real(string(p)), &found); err == nil || p == "/" {
			return h.Real(string(p)), uint64(found.Dev) //nolint:unconvert // its type depends on the platform
		}
	}
}

func isInMemory(path string) bool {
	const tmpfs, ramfs = 0x01021994, 0x858458f6 // Linux's magic numbers, which other systems' headers lack
	var found unix.Statfs_t
	return unix.Statfs(path, &found) == nil && (found.Type == tmpfs || found.Type == ramfs)
}
