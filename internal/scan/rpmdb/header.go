package rpmdb

import (
	"bytes"
	"encoding/binary"
	"iter"
)

const (
	tagName        = 1000
	tagVersion     = 1001
	tagRelease     = 1002
	tagEpoch       = 1003
	tagArch        = 1022
	tagFileDigests = 1035
	tagSourceRPM   = 1044
	tagDirIndexes  = 1116
	tagBaseNames   = 1117
	tagDirNames    = 1118
	tagModule      = 5096

	indexEntryBytes = 16
)

// Package is one header in a database.
type Package struct {
	Name, Version, Release, Architecture string
	Epoch                                uint32
	// SourceRPM is a file's name, such as bash-5.1.8-9.el9.src.rpm.
	SourceRPM string
	// Module is the label of a module's stream, or empty.
	Module string

	folders, folderIndexes, names, digests field
}

// field is a tag's count, and the header's data from where its values begin.
type field struct {
	count int
	data  []byte
}

func (f *field) nextString() string {
	if f.count == 0 {
		return ""
	}
	text, rest, _ := bytes.Cut(f.data, []byte{0})
	f.count = f.count - 1
	f.data = rest
	return string(text)
}

func (f *field) nextNumber() (number uint32, found bool) {
	if f.count == 0 || len(f.data) < 4 {
		return 0, false
	}
	number = binary.BigEndian.Uint32(f.data)
	f.count = f.count - 1
	f.data = f.data[4:]
	return number, true
}

func parseHeader(header []byte) (pkg Package, err error) {
	if len(header) < 8 {
		return pkg, damaged("a package's header is cut short")
	}
	order := binary.BigEndian
	indexBytes := int64(order.Uint32(header)) * indexEntryBytes
	dataBytes := int64(order.Uint32(header[4:]))
	if 8+indexBytes+dataBytes > int64(len(header)) {
		return pkg, damaged("a package's header is cut short")
	}
	data := header[8+indexBytes:][:dataBytes]
	fields := map[uint32]field{}
	for index := header[8:][:indexBytes]; len(index) > 0; index = index[indexEntryBytes:] {
		tag := order.Uint32(index)
		offset := int64(order.Uint32(index[8:]))
		count := int64(order.Uint32(index[12:]))
		if offset+count > dataBytes {
			return pkg, damaged("tag %d lies outside its header", tag)
		}
		if tag >= tagName && tag <= tagModule {
			fields[tag] = field{int(count), data[offset:]}
		}
	}
	return packageOf(fields)
}

func packageOf(fields map[uint32]field) (Package, error) {
	text := func(tag uint32) string {
		f := fields[tag]
		return f.nextString()
	}
	pkg := Package{
		Name: text(tagName), Version: text(tagVersion), Release: text(tagRelease), Architecture: text(tagArch),
		SourceRPM: text(tagSourceRPM), Module: text(tagModule),
		folders: fields[tagDirNames], folderIndexes: fields[tagDirIndexes], names: fields[tagBaseNames], digests: fields[tagFileDigests],
	}
	epoch := fields[tagEpoch]
	pkg.Epoch, _ = epoch.nextNumber()
	if pkg.Name == "" || pkg.Version == "" || pkg.Release == "" {
		return pkg, damaged("a package lacks its name, version or release")
	}
	return pkg, nil
}

// Files yields the path of each regular file, and its digest in hex.
func (p Package) Files() iter.Seq2[string, string] {
	return func(yield func(path, digest string) bool) {
		const longestPath = 4096
		var folders []string
		for rest := p.folders; rest.count > 0 && len(folders) < p.folderIndexes.count; {
			folders = append(folders, rest.nextString())
		}
		for names, digests, indexes := p.names, p.digests, p.folderIndexes; names.count > 0; {
			name := names.nextString()
			digest := digests.nextString()
			index, found := indexes.nextNumber()
			if !found || int(index) >= len(folders) || len(folders[index]) > longestPath {
				return
			}
			if digest != "" && !yield(folders[index]+name, digest) {
				return
			}
		}
	}
}
