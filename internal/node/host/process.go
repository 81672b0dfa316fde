package host

import (
	"bytes"
	"fmt"
	"os"
	"strings"
)

// Birth tells a process from all others that have had its id. It is empty if that can't be found out.
func Birth(pid int) string {
	const startTimeField = 19 // counted from after the program's name, which may hold anything
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if bootErr != nil || statErr != nil || len(fields) <= startTimeField {
		return ""
	}
	return fmt.Sprintf("%s-%s", bytes.TrimSpace(boot), fields[startTimeField])
}
