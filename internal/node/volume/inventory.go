package volume

import (
	"slices"

	"github.com/docker/go-units"

	"github.com/outfit/outfit/internal/node/resource"
)

// Inventory is what a node says of its data.
type Inventory struct {
	// Held are the volumes that the node has or had, and the folders that a declaration names.
	Held []Held `json:"held,omitempty"`
	// ImageVolumes covers the images of the node's resources, and of the declaration.
	ImageVolumes resource.ImageVolumes `json:"image_volumes,omitempty"`
	// Writers are what containers and processes write that aren't the node's resources.
	Writers []Writer `json:"writers,omitempty"`
}

// Held is a volume as it is on a node.
type Held struct {
	Volume
	// InUse means that one of the node's resources has it, and Known that one ever has.
	InUse  bool `json:"in_use,omitempty"`
	Known  bool `json:"known,omitempty"`
	Exists bool `json:"exists,omitempty"`
	// Compose marks a volume of Compose's. It has the Module and Name of the wanted one that it corresponds to.
	Compose bool `json:"compose,omitempty"`
	// Unreachable means that it lies in an Engine that the node no longer uses, so it is taken to hold data.
	Unreachable bool `json:"unreachable,omitempty"`
	// File marks a mounted path that is a regular file, and Special one that is a socket, a device or a pipe.
	File    bool `json:"file,omitempty"`
	Special bool `json:"special,omitempty"`
	// Path is where it is on the node, with every link followed.
	Path  string `json:"path,omitempty"`
	Size  Size   `json:"size"`
	Stamp Stamp  `json:"stamp,omitzero"`
	// Mark is zero unless no container may start on it.
	Mark Mark `json:"mark,omitzero"`
	// Covered are the declaration's targets that lie below one of its own, where it has data.
	Covered []resource.Location `json:"covered,omitempty"`
}

// HasData reports whether h holds a file that isn't Outfit's own, or may.
func (h Held) HasData() bool { return h.Exists && !h.Special && !h.Size.IsEmpty() }

// IsBlankBeside reports whether h has only empty files, such as a .gitkeep, while another has content.
func (h Held) IsBlankBeside(other Held) bool {
	return h.Size.Bytes == 0 && !h.Size.Partial && other.Size.Bytes > 0
}

// FileKind is the Kind of a file that is mounted on its own.
const FileKind = "file"

// Kind is "volume", "folder" or FileKind.
func (h Held) Kind() string {
	if h.File {
		return FileKind
	}
	return h.Volume.Kind()
}

// Size is how much a volume holds. Folders, sockets and the files that Outfit manages don't count.
type Size struct {
	Bytes int64 `json:"bytes"`
	Files int   `json:"files"`
	// Partial means that not all of it was counted, because it is too large or can't be read.
	Partial bool `json:"partial,omitempty"`
}

// IsEmpty reports whether the volume is sure to hold nothing.
func (s Size) IsEmpty() bool { return s.Files == 0 && !s.Partial }

func (s Size) String() string {
	switch {
	case s.IsEmpty():
		return "empty"
	case s.Files == 0:
		return "size unknown"
	case s.Partial:
		return "at least " + units.BytesSize(float64(s.Bytes))
	default:
		return units.BytesSize(float64(s.Bytes))
	}
}

// Find returns what is held at a source, or a zero Held.
func (i Inventory) Find(source string) Held {
	if at := slices.IndexFunc(i.Held, func(h Held) bool { return h.Source == source }); at >= 0 {
		return i.Held[at]
	}
	return Held{}
}

// mounts stands in for those of a volume that 0.1.0 left behind, of which only the module is known.
func (h Held) mounts() []Mount {
	if len(h.Mounts) == 0 {
		return []Mount{{Resource: h.Module + "."}}
	}
	return h.Mounts
}

// isNewerThan reports whether h has been in use since other last was.
func (h Held) isNewerThan(other Held) bool {
	if h.InUse != other.InUse {
		return h.InUse
	}
	return h.Release > other.Release
}

// DataOf returns what a module has or had on the node, and isn't empty.
func (i Inventory) DataOf(module string) []Held {
	return slices.DeleteFunc(slices.Clone(i.Held), func(h Held) bool {
		belongs := slices.ContainsFunc(h.mounts(), func(m Mount) bool { return m.Module() == module })
		return !belongs || !h.Known || !h.HasData() || isSystemFolder(h.Source)
	})
}

// Owners returns the modules that have data on the node, in order.
func (i Inventory) Owners() []string {
	var modules []string
	for _, h := range i.Held {
		if h.Known && h.HasData() && !isSystemFolder(h.Source) {
			modules = append(modules, h.Module)
		}
	}
	slices.Sort(modules)
	return slices.Compact(modules)
}
