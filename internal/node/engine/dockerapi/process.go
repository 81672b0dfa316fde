package dockerapi

import (
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

var mountEscapes = strings.NewReplacer(`\040`, " ", `\134`, `\`)

// runsHere reports whether a process id from the engine means that container's process on
// this machine. It doesn't if the engine is in a virtual machine.
func runsHere(pid int, containerID string) bool {
	if pid <= 1 || containerID == "" {
		return false
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	groups, _ := process.Cgroups() // a process that has just ended has none
	return slices.ContainsFunc(groups, func(group procfs.Cgroup) bool { return strings.Contains(group.Path, containerID) })
}

func killGroup(pid int, containerID string) {
	if runsHere(pid, containerID) && syscall.Kill(-pid, syscall.SIGKILL) != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it leads no group, or has just ended
	}
}

// endGroup is killGroup, after a signal and a moment in which the processes can end by themselves.
func endGroup(pid int, containerID string, signal syscall.Signal) {
	if !runsHere(pid, containerID) {
		return
	}
	group := -pid
	if syscall.Kill(group, signal) != nil { // it leads no group, or has just ended
		group = pid
		_ = syscall.Kill(pid, signal)
	}
	for began := time.Now(); time.Since(began) < abortGrace; time.Sleep(attachPoll) {
		if syscall.Kill(group, 0) != nil {
			return
		}
	}
	_ = syscall.Kill(group, syscall.SIGKILL) // it may have just ended
}

// deletedMounts asks the kernel, which gives a mount's source relative to its own file
// system. So only the last part of the path is sure to match the declared one.
func deletedMounts(pid int, containerID string) []string {
	if !runsHere(pid, containerID) {
		return nil
	}
	mounts, _ := procfs.GetProcMounts(pid) // a process that has just ended has none
	var names []string
	for _, mount := range mounts {
		if source, deleted := strings.CutSuffix(mount.Root, "//deleted"); deleted {
			names = append(names, mountEscapes.Replace(path.Base(source)))
		}
	}
	return names
}
