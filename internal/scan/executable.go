package scan

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan/program"
)

// Go marks its build information, rustc what it compiles, and UPX the programs that it packs.
const (
	buildInfoMarker = "\xff Go buildinf:"
	goNoteName      = "Go\x00\x00"
	rustMarker      = "rustc version"
	packedMarker    = "UPX!"
	packedWithin    = 1024

	auditSection   = ".dep-v0"
	commentSection = ".comment"
)

// bufferExecutable identifies a known program as it streams past, since most of a large one isn't kept.
func (x *indexer) bufferExecutable(content *Content, name string, size int64, r io.Reader) (*io.SectionReader, error) {
	identifier := program.NewIdentifier(name)
	if identifier == nil {
		return x.spools[0].fill(r, size, skippableSpans)
	}
	file, err := x.spools[0].fill(io.TeeReader(r, identifier), size, skippableSpans)
	if release, found := identifier.Result(); found {
		x.add(content, newPackage(KindProgram, release.Name, release.Version))
	}
	return file, err
}

func (x *indexer) readExecutable(content *Content, entry layer.Entry, file *io.SectionReader) error {
	var sections map[string]section
	f, err := openELF(file)
	if err == nil {
		sections, err = f.find(slices.Concat([]string{auditSection, commentSection}, goSections)...)
	}
	if err != nil {
		err = x.readWithoutSections(content, file, f != nil && f.sections.count == 0)
	} else {
		err = errors.Join(x.readGo(content, f, file, sections), x.readRust(content, file, sections))
	}
	if err != nil || len(content.Packages) > 0 {
		return err
	}
	if packed, err := x.containsMarker(file, span{0, packedWithin}, packedMarker); packed || err != nil {
		return cmp.Or(err, errors.New("it is packed with UPX"))
	}
	if entry.Mode&0o111 == 0 || !mayBeProgram(entry.Path) {
		return nil
	}
	content.Omission = Program
	isRust, err := x.containsMarker(file, sections[commentSection].span, rustMarker)
	if isRust {
		content.Omission = RustProgram
	}
	return err
}

// readWithoutSections searches all of a file whose section table is absent or damaged.
func (x *indexer) readWithoutSections(content *Content, file *io.SectionReader, absent bool) error {
	all := span{0, file.Size()}
	if isGo, err := x.containsMarker(file, all, buildInfoMarker); err != nil {
		return err
	} else if isGo && absent {
		return x.readBuildInfo(content, nil, file, nil)
	} else if isGo {
		return errNoBuildInfo
	}
	audited, err := x.containsMarker(file, all, "\x00"+auditSection+"\x00")
	if audited {
		return errors.New("it is a Rust program whose audit data can't be found")
	}
	return err
}

// readRust reads the list of crates that cargo-auditable embeds.
func (x *indexer) readRust(content *Content, file *io.SectionReader, sections map[string]section) error {
	where, audited := sections[auditSection]
	if !audited {
		return nil
	}
	var audit struct {
		Packages []struct{ Name, Version, Kind string }
	}
	unpacked, err := zlib.NewReader(io.NewSectionReader(file, where.start, where.end-where.start))
	if err == nil {
		err = decodeJSON(unpacked, maxMetadataBytes, &audit)
	}
	if err != nil || len(audit.Packages) == 0 {
		return errors.New("it is a Rust program whose audit data is damaged")
	}
	for _, crate := range audit.Packages {
		if crate.Name == "" || crate.Version == "" {
			return errors.New("a crate in its audit data lacks its name or version")
		}
		if crate.Kind != "build" { // those are not in the program
			x.add(content, newPackage(KindCargo, crate.Name, crate.Version))
		}
	}
	return nil
}

func decodeJSON[T any](r io.Reader, limit int64, document *T) error {
	data, err := io.ReadAll(io.LimitReader(r, limit))
	if err != nil {
		return err
	}
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), document)
}

func (x *indexer) containsMarker(file *io.SectionReader, where span, marker string) (bool, error) {
	end := min(where.end, file.Size())
	for offset := where.start; offset < end; offset += int64(len(x.window) - len(marker)) {
		window := x.window[:min(end-offset, int64(len(x.window)))]
		if _, err := file.ReadAt(window, offset); err != nil {
			return false, err
		}
		if bytes.Contains(window, []byte(marker)) {
			return true, nil
		}
	}
	return false, nil
}
