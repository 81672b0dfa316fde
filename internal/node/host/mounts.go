package host

import (
	"path"
	"strings"

	"github.com/prometheus/procfs"
)

// mountTable is what one mount namespace has mounted, in order.
type mountTable []*procfs.MountInfo

var unescapeMountPath = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

func mountsOf(process procfs.Proc) (mountTable, error) {
	mounts, err := process.MountInfo()
	for _, m := range mounts {
		m.Root = unescapeMountPath(m.Root)
		m.MountPoint = unescapeMountPath(m.MountPoint)
	}
	return mounts, err
}

// below returns what a path has after a folder, if it is that folder or lies in it.
func below(p, folder string) (string, bool) {
	rest, found := strings.CutPrefix(p, strings.TrimSuffix(folder, "/"))
	return rest, found && (rest == "" || rest[0] == '/')
}

// holding returns the mount that a path lies on, or nil.
func (t mountTable) holding(p string) *procfs.MountInfo {
	var deepest *procfs.MountInfo
	for _, m := range t {
		if _, holds := below(p, m.MountPoint); holds && (deepest == nil || len(m.MountPoint) >= len(deepest.MountPoint)) {
			deepest = m
		}
	}
	return deepest
}

// pathsIn returns the paths that another namespace has for one of t's.
func (t mountTable) pathsIn(other mountTable, p string) []string {
	mount := t.holding(p)
	if mount == nil {
		return nil
	}
	rest, _ := below(p, mount.MountPoint)
	onDisk := path.Join(mount.Root, rest)
	var paths []string
	for _, m := range other {
		if rest, reaches := below(onDisk, m.Root); reaches && m.MajorMinorVer == mount.MajorMinorVer {
			paths = append(paths, path.Join(m.MountPoint, rest))
		}
	}
	return paths
}
