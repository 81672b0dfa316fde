package host

import (
	"fmt"
	"strings"

	"github.com/prometheus/procfs"
)

// StartID tells a process from all others that have had its id. It is empty if that can't be found out.
func StartID(pid int) string {
	boot, err := bootID()
	if err != nil {
		return ""
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	stat, err := process.Stat()
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%s-%d", boot, stat.Starttime)
}

func bootID() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	words, err := proc.SysctlStrings("kernel.random.boot_id")
	return strings.Join(words, ""), err
}
