// Package backup decides what a module's backup holds, which backups stay, and which one a restore takes.
// A backup is one or two of restic's snapshots: a dump, and a copy of files.
package backup

import (
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
)

// Contents is the data of a module that its backups stand for.
type Contents struct {
	// Copied are saved as files, and Dumped are rebuilt from the dump.
	Copied []volume.Volume
	Dumped []volume.Volume
}

// All returns both kinds.
func (c Contents) All() []volume.Volume { return slices.Concat(c.Copied, c.Dumped) }

// ContentsOf picks a module's data out of the volumes that a node uses.
func ContentsOf(module string, rules resource.DataRules, used []volume.Volume) Contents {
	var c Contents
	for _, v := range used {
		isOwn := slices.ContainsFunc(v.Mounts, func(m volume.Mount) bool { return m.Module() == module })
		switch {
		case !isOwn:
		case slices.Contains(rules.Include, declaredName(v)):
			c.Copied = append(c.Copied, v)
		case slices.Contains(rules.Exclude, declaredName(v)), v.IsSystemFolder():
		case isDumped(v, rules):
			c.Dumped = append(c.Dumped, v)
		default:
			c.Copied = append(c.Copied, v)
		}
	}
	for _, name := range rules.Include {
		extra := volume.Volume{Source: name, Module: module}
		if extra.IsFolder() && !slices.ContainsFunc(c.Copied, func(v volume.Volume) bool { return v.Source == name }) {
			c.Copied = append(c.Copied, extra)
		}
	}
	outer := slices.Clone(c.Copied)
	isInside := func(v volume.Volume) bool {
		return v.IsFolder() && slices.ContainsFunc(outer, func(other volume.Volume) bool {
			return other.IsFolder() && other.Source != v.Source && resource.Path(v.Source).Within(resource.Path(other.Source))
		})
	}
	c.Copied = slices.DeleteFunc(c.Copied, isInside)
	c.Dumped = slices.DeleteFunc(c.Dumped, isInside)
	return c
}

func declaredName(v volume.Volume) string {
	if v.IsFolder() {
		return v.Source
	}
	return v.Name
}

func isDumped(v volume.Volume, rules resource.DataRules) bool {
	if rules.Dump == nil || len(rules.Dumped) > 0 {
		return slices.Contains(rules.Dumped, declaredName(v))
	}
	return v.Implicit && v.Mounts[0].Resource == rules.Dump.Container
}

// The paths of the two kinds of snapshot.
const (
	DumpPath  = "/dump"
	FilesPath = "/data"
)

// Entry is where a volume, a folder or a file lies below FilesPath. That of a file is a folder with only the file in it.
type Entry string

// EntryOf returns a volume's.
func EntryOf(v volume.Volume, isFile bool) Entry {
	switch {
	case isFile:
		return Entry("files" + v.Source)
	case v.IsFolder():
		return Entry("folders" + v.Source)
	default:
		return Entry("volumes/" + v.Name)
	}
}

// Path returns the entry's in a snapshot.
func (e Entry) Path() string { return FilesPath + "/" + string(e) }

// Find returns a volume's entry in the backup, under its present name or a former one, or "".
func (b Backup) Find(v volume.Volume, isFile bool) Entry {
	names := []Entry{EntryOf(v, isFile)}
	for _, key := range v.Former {
		if _, name, isVolume := volume.SplitKey(key); isVolume {
			names = append(names, EntryOf(volume.Volume{Name: name}, false))
		}
	}
	if at := slices.IndexFunc(names, func(name Entry) bool { return slices.Contains(b.Entries, name) }); at >= 0 {
		return names[at]
	}
	return ""
}
