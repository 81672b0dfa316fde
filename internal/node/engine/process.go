package engine

import (
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"
)

var mountEscapes = strings.NewReplacer(`\040`, " ", `\134`, `\`)

// runsHere reports whether a process id from the engine means that container's process on
// this machine. It doesn't if the engine is in a virtual machine.
func runsHere(pid int, containerID string) bool {
	cgroup, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return pid > 1 && containerID != "" && err == nil && strings.Contains(string(cgroup), containerID)
}

func killGroup(pid int, containerID string) {
	if runsHere(pid, containerID) && syscall.Kill(-pid, syscall.SIGKILL) != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it leads no group, or has just ended
	}
}

// deletedMounts asks the kernel, which gives a mount's source relative to its own file
// system. So only the last part of the path is sure to match the declared one.
func deletedMounts(pid int, containerID string) []string {
	if !runsHere(pid, containerID) {
		return nil
	}
	mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid)) // it has just ended
	var names []string
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 3 {
			if source, deleted := strings.CutSuffix(fields[3], "//deleted"); deleted {
				names = append(names, mountEscapes.Replace(path.Base(source)))
			}
		}
	}
	return names
}
