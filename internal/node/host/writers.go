package host

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Writing is a process that writes to a place.
type Writing struct {
	PID     int
	Command string
	// Unit is the service that it belongs to, and Container the id of its container. Either may be empty.
	Unit      string
	Container string
	// Path is the real one of a file that it has open, of a mount of its container, or of its working folder.
	Path string
	// Doubtful means that it may only be copying a file there, or may never write at all.
	Doubtful bool
}

// Exists reports whether the process is still there.
func (w Writing) Exists() bool {
	_, err := procfs.NewProc(w.PID)
	return err == nil
}

var containerID = regexp.MustCompile(`\b[0-9a-f]{64}\b`)

// engineFiles are mounted into a container from a folder that is named after it.
var engineFiles = []string{"/etc/hostname", "/etc/resolv.conf", "/etc/hosts", "/run/.containerenv"}

// Writings finds the other processes that write to some real paths, as far as this one may see them.
func Writings(ctx context.Context, places []string) []Writing {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	s := writerSearch{places: places, engineFolders: EngineFolders(), own: namespaceOf(self.PID), tables: map[string]mountTable{}}
	s.tables[s.own], _ = mountsOf(self) // then no other namespace's path leads here
	s.ownCgroups = cgroupsOf(self)
	processes, _ := procfs.AllProcs() // Self has just read it
	slices.SortFunc(processes, func(a, b procfs.Proc) int { return a.PID - b.PID })
	var found []Writing
	for _, process := range processes {
		if process.PID != self.PID && ctx.Err() == nil {
			found = append(found, s.lookAt(ctx, process)...)
		}
	}
	return found
}

type writerSearch struct {
	places        []string
	engineFolders []string
	// own is the mount namespace of this process, and tables has each that has been read.
	own        string
	ownCgroups string
	tables     map[string]mountTable
}

// suspect is one process of a search. All that is read of it may fail, since it may end at any time.
type suspect struct {
	*writerSearch
	procfs.Proc
	namespace string
}

func namespaceOf(pid int) string {
	namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)) // it has ended, or is another user's
	return namespace
}

func cgroupsOf(process procfs.Proc) string {
	groups, _ := process.Cgroups() // it has ended
	var paths string
	for _, group := range groups {
		paths += group.Path + "/"
	}
	return paths
}

func (s *writerSearch) lookAt(ctx context.Context, process procfs.Proc) []Writing {
	p := suspect{writerSearch: s, Proc: process, namespace: namespaceOf(process.PID)}
	if p.namespace == "" {
		return nil
	}
	_, seen := s.tables[p.namespace]
	if !seen {
		table, err := mountsOf(process)
		if err != nil {
			return nil
		}
		s.tables[p.namespace] = table
	}
	found := slices.Concat(p.openFiles(ctx), p.workingFolder())
	if !seen && p.container() != "" {
		found = append(found, p.writableMounts()...)
	}
	if len(found) == 0 {
		return nil
	}
	command, _ := process.Comm() // it has ended
	unit := p.unit()
	container := p.container()
	for i, w := range found {
		found[i] = Writing{PID: p.PID, Command: command, Unit: unit, Container: container, Path: w.Path, Doubtful: w.Doubtful}
	}
	return found
}

func (p suspect) entry(name string) string { return fmt.Sprintf("/proc/%d/%s", p.PID, name) }

func (p suspect) unit() string {
	for _, name := range slices.Backward(strings.Split(cgroupsOf(p.Proc), "/")) {
		if strings.HasSuffix(name, ".service") && !strings.HasPrefix(name, "user@") {
			return name
		}
	}
	return ""
}

// container also goes by the mounts, since a rootless container may have no cgroup of its own.
func (p suspect) container() string {
	if p.namespace == p.own {
		return ""
	}
	named := cgroupsOf(p.Proc)
	for _, m := range p.tables[p.namespace] {
		if slices.Contains(engineFiles, m.MountPoint) {
			named += m.Root + "/"
		}
	}
	for _, id := range containerID.FindAllString(named, -1) {
		if !strings.Contains(p.ownCgroups, id) {
			return id
		}
	}
	return ""
}

// locate returns our path for one of the process's, if that is among the wanted. link leads to the same file.
func (p suspect) locate(theirs, link string, wanted func(ours, place string) bool) (string, os.FileInfo) {
	paths := []string{theirs}
	if p.namespace != p.own {
		paths = p.tables[p.namespace].pathsIn(p.tables[p.own], theirs)
	}
	for _, ours := range paths {
		if !slices.ContainsFunc(p.places, func(place string) bool { return wanted(ours, place) }) {
			continue
		}
		here, err := os.Stat(ours)
		there, linkErr := os.Stat(link)
		if err == nil && linkErr == nil && os.SameFile(here, there) {
			return ours, here
		}
	}
	return "", nil
}

func liesIn(p, folder string) bool {
	_, found := below(p, folder)
	return found
}

// placeOf returns the deepest of the places that a file lies in.
func (s *writerSearch) placeOf(file string) (deepest string) {
	for _, place := range s.places {
		if liesIn(file, place) && len(place) > len(deepest) {
			deepest = place
		}
	}
	return deepest
}

// openFiles returns one of each kind for a place. It leaves out what a shell has redirected the process's output to.
func (p suspect) openFiles(ctx context.Context) []Writing {
	descriptors, _ := p.FileDescriptors()
	var found []Writing
	for _, descriptor := range descriptors {
		if ctx.Err() != nil {
			break
		}
		number := fmt.Sprint(descriptor)
		link := p.entry("fd/" + number)
		target, _ := os.Readlink(link)
		if descriptor <= 2 || !path.IsAbs(target) {
			continue
		}
		ours, info := p.locate(target, link, liesIn)
		if ours == "" || !info.Mode().IsRegular() || !p.isData(ours) {
			continue
		}
		flags := p.flagsOf(number)
		if flags&unix.O_ACCMODE == unix.O_RDONLY {
			continue
		}
		// A database updates or extends its files. What copies one only writes it.
		copies := flags&unix.O_ACCMODE == unix.O_WRONLY && flags&unix.O_APPEND == 0
		isAlike := func(w Writing) bool { return w.Doubtful == copies && p.placeOf(w.Path) == p.placeOf(ours) }
		if !slices.ContainsFunc(found, isAlike) {
			found = append(found, Writing{Path: ours, Doubtful: copies})
		}
	}
	return found
}

// flagsOf takes a descriptor that has been closed for one that only reads.
func (p suspect) flagsOf(descriptor string) int64 {
	info, err := p.FDInfo(descriptor)
	if err != nil {
		return unix.O_RDONLY
	}
	flags, _ := strconv.ParseInt(info.Flags, 8, 64) // 0 only reads
	return flags
}

// isData is false for a log, an editor's swap file, and an engine's own records. Containers mount those to read them.
func (s *writerSearch) isData(file string) bool {
	isEngines := slices.ContainsFunc(s.engineFolders, func(folder string) bool { return liesIn(file, folder) })
	switch {
	case isEngines && !strings.Contains(file, "/_data/"), liesIn(file, "/var/log"):
		return false
	default:
		return !slices.Contains([]string{".log", ".swp", ".swo"}, path.Ext(file)) && !strings.HasSuffix(file, "_log")
	}
}

// workingFolder finds a daemon that works in a folder of its own user's. An idle one, such as Redis, has no file open there.
func (p suspect) workingFolder() []Writing {
	theirs, _ := p.Cwd()
	ours, info := p.locate(theirs, p.entry("cwd"), liesIn)
	if ours == "" || p.container() != "" {
		return nil
	}
	stat, err := p.Stat()
	status, statusErr := p.NewStatus()
	if err != nil || statusErr != nil || stat.PPID != 1 || stat.TTY != 0 || p.unit() == "" {
		return nil
	}
	if user := status.UIDs[1]; user == 0 || user != uint64(ownerOf(info).UID) { //nolint:gosec // no id is negative
		return nil
	}
	return []Writing{{Path: ours, Doubtful: true}}
}

// writableMounts leaves out those that only came along below another, as all disks do in a mount of the machine's root.
func (p suspect) writableMounts() []Writing {
	table := p.tables[p.namespace]
	root := table.holding("/")
	overlaps := func(ours, place string) bool { return liesIn(ours, place) || liesIn(place, ours) }
	var found []Writing
	for _, m := range table {
		_, writable := m.Options["rw"]
		if !writable || root == nil || m == root || m.ParentID != root.MountID || slices.Contains(engineFiles, m.MountPoint) {
			continue
		}
		if ours, info := p.locate(m.MountPoint, p.entry("root"+m.MountPoint), overlaps); ours != "" && (info.IsDir() || info.Mode().IsRegular()) {
			found = append(found, Writing{Path: ours})
		}
	}
	return found
}
