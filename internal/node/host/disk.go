package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

// A disk is full once it has less free than both of these.
const (
	leastFreeBytes   = 64 << 20
	leastFreePercent = 1
)

// FullDisks has a sentence for each file system that holds one of some real paths, and is full.
func FullDisks(paths []string) []string {
	var full []string
	seen := map[uint64]bool{}
	for _, p := range paths {
		device, exists := deviceAt(p)
		if !exists || seen[device] {
			continue
		}
		seen[device] = true
		var stat syscall.Statfs_t
		if syscall.Statfs(p, &stat) != nil || errors.Is(unix.Access(p, unix.W_OK), syscall.EROFS) {
			continue
		}
		total, free := Host{}.Disk(p)
		switch {
		case free < min(leastFreeBytes, total/100*leastFreePercent):
			full = append(full, fmt.Sprintf("the disk at %s is full: %s of %s are free",
				mountPoint(p), units.BytesSize(float64(free)), units.BytesSize(float64(total))))
		case stat.Files > 0 && stat.Ffree == 0:
			full = append(full, fmt.Sprintf("the disk at %s is full: it has no free inode", mountPoint(p)))
		}
	}
	return full
}

func deviceAt(p string) (device uint64, exists bool) {
	var stat syscall.Stat_t
	err := syscall.Stat(p, &stat)
	return uint64(stat.Dev), err == nil //nolint:unconvert // its type differs by system
}

// OnOtherDisks returns one of some real paths for each file system but that of the first path.
func OnOtherDisks(first string, paths []string) []string {
	own, _ := deviceAt(first)
	seen := map[uint64]bool{own: true}
	var others []string
	for _, p := range paths {
		if device, exists := deviceAt(p); exists && !seen[device] {
			seen[device] = true
			others = append(others, p)
		}
	}
	return others
}

func mountPoint(p string) string {
	device, _ := deviceAt(p)
	for ; p != "/"; p = path.Dir(p) {
		if above, _ := deviceAt(path.Dir(p)); above != device {
			break
		}
	}
	return p
}

// EngineFolders returns where Docker and Podman keep their images, volumes and logs.
func EngineFolders() []string { return append(DockerFolders(), PodmanFolder) }

// PodmanFolder is Podman's part of EngineFolders.
const PodmanFolder = "/var/lib/containers"

// DockerFolders returns Docker's part of EngineFolders.
func DockerFolders() []string {
	docker := struct {
		DataRoot string `json:"data-root"`
	}{"/var/lib/docker"}
	settings, _ := os.ReadFile("/etc/docker/daemon.json")
	_ = json.Unmarshal(settings, &docker) // without it, the default holds
	return []string{docker.DataRoot, "/var/lib/containerd"}
}

// HasRoom reports whether work that can be given up may go on filling the disk of a real path. It leaves what a
// program needs to keep running: a twentieth of the disk, or 512 MiB if that is less.
func HasRoom(p string) bool {
	const mostSpared, sparedShare = 512 << 20, 20
	total, free := Host{}.Disk(p)
	return free >= min(mostSpared, total/sparedShare)
}
