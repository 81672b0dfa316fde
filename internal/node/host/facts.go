package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/base/version"
)

var (
	totalMemory = regexp.MustCompile(`(?m)^MemTotal:\s+(\d+) kB`)
	// A default route has a destination and a mask of zeros. The kernel lists one that rejects on lo.
	defaultRoute4 = regexp.MustCompile(`(?m)^[^\s*]+\s+0{8}(\s+\S+){5}\s+0{8}\s`)
	defaultRoute6 = regexp.MustCompile(`(?m)^0{32} 00 .* (\S+)$`)
	kubeletSays   = regexp.MustCompile(`Kubernetes (v\S+)`)
)

// Memory returns the machine's, in bytes, or 0.
func Memory() int64 {
	info, _ := os.ReadFile("/proc/meminfo") // only Linux has it
	var kilobytes int64
	if match := totalMemory.FindSubmatch(info); match != nil {
		kilobytes, _ = strconv.ParseInt(string(match[1]), 10, 64) // they are digits
	}
	return kilobytes << 10
}

// Disk returns the bytes of the file system that holds a path, or would hold it.
func (h Host) Disk(p string) (total, free int64) {
	var stat syscall.Statfs_t
	for p = h.Real(p); syscall.Statfs(p, &stat) != nil; p = path.Dir(p) {
		if p == "/" {
			return 0, 0
		}
	}
	return int64(stat.Blocks) * int64(stat.Bsize), int64(stat.Bavail) * int64(stat.Bsize) //nolint:gosec,unconvert // no disk is that large, and the types differ by system
}

// HasDefaultRoute looks at IPv4 and IPv6.
func HasDefaultRoute() bool {
	routes4, _ := os.ReadFile("/proc/net/route") // what is missing has none
	routes6, _ := os.ReadFile("/proc/net/ipv6_route")
	return hasDefaultRoute(string(routes4), string(routes6))
}

func hasDefaultRoute(routes4, routes6 string) bool {
	return defaultRoute4.MatchString(routes4) ||
		slices.ContainsFunc(defaultRoute6.FindAllStringSubmatch(routes6, -1), func(route []string) bool { return route[1] != "lo" })
}

// Kubelet returns the version of the one on the search path.
func Kubelet(ctx context.Context) (version.Version, error) {
	var output tail.Buffer
	// A node's root may not exist yet, and the program is the machine's in any case.
	err := Host{}.Run(ctx, Command{Args: []string{"kubelet", "--version"}}, &output)
	match := kubeletSays.FindStringSubmatch(output.String())
	if err != nil || match == nil {
		return version.Version{}, fmt.Errorf("`kubelet --version` gives no version: %s", cmp.Or(strings.Join(strings.Fields(output.String()), " "), fmt.Sprint(err)))
	}
	return version.Parse(match[1])
}
