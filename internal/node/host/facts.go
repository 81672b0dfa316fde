package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/base/version"
)

var (
	// defaultRoute6 matches a line of ipv6_route, which procfs has no reader for, and captures its interface.
	defaultRoute6  = regexp.MustCompile(`(?m)^0{32} 00 .* (\S+)$`)
	kubeletVersion = regexp.MustCompile(`Kubernetes (v\S+)`)
)

// Memory returns the machine's memory in bytes, or 0 if that can't be found out.
func Memory() int64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemTotalBytes == nil {
		return 0
	}
	return int64(*info.MemTotalBytes) //nolint:gosec // no machine has that much
}

// Disk returns the bytes of the file system that holds a path, or would hold it.
func (h Host) Disk(p string) (total, free int64) {
	var stat syscall.Statfs_t
	for p = h.Real(p); syscall.Statfs(p, &stat) != nil; p = path.Dir(p) {
		if p == "/" {
			return 0, 0
		}
	}
	block := int64(stat.Bsize)                                    //nolint:unconvert // its type differs by system
	return int64(stat.Blocks) * block, int64(stat.Bavail) * block //nolint:gosec // no disk is that large
}

// HasDefaultRoute looks at IPv4 and IPv6.
func HasDefaultRoute() bool { return hasDefaultRoute(procfs.DefaultMountPoint) }

func hasDefaultRoute(procFolder string) bool {
	proc, err := procfs.NewFS(procFolder)
	if err != nil {
		return false
	}
	routes4, _ := proc.NetRoute() // a table that is missing has no routes
	for _, route := range routes4 {
		if route.Destination == 0 && route.Mask == 0 && route.Iface != "blackhole" {
			return true
		}
	}
	routes6, _ := os.ReadFile(path.Join(procFolder, "net/ipv6_route"))
	for _, route := range defaultRoute6.FindAllStringSubmatch(string(routes6), -1) {
		if route[1] != "lo" { // the kernel lists a route that rejects on lo
			return true
		}
	}
	return false
}

// Kubelet returns the version of the one on the search path.
func Kubelet(ctx context.Context) (version.Version, error) {
	var output tail.Buffer
	// A node's root may not exist yet, and the program is the machine's in any case.
	err := Host{}.Run(ctx, Command{Args: []string{"kubelet", "--version"}}, &output)
	match := kubeletVersion.FindStringSubmatch(output.String())
	if err != nil || match == nil {
		printed := strings.Join(strings.Fields(output.String()), " ")
		return version.Version{}, fmt.Errorf("`kubelet --version` gives no version: %s", cmp.Or(printed, fmt.Sprint(err)))
	}
	return version.Parse(match[1])
}
