package host

import (
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
)

// KillMarked kills each process that was started with a variable, given as NAME=VALUE, and the group that it leads.
func KillMarked(variable string) {
	const rounds = 5 // a process may fork between the look and the signal
	for range rounds {
		processes, _ := procfs.AllProcs() // with no /proc there is nothing to go by
		found := false
		for _, process := range processes {
			environment, _ := process.Environ() // one that has ended has none
			if process.PID > 1 && slices.Contains(environment, variable) {
				found = true
				_ = syscall.Kill(-process.PID, syscall.SIGKILL) // it may lead no group
				_ = syscall.Kill(process.PID, syscall.SIGKILL)  // it may have just ended
			}
		}
		if !found {
			return
		}
	}
}
