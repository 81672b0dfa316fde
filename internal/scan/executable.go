package scan

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/outfit/outfit/internal/rootfs"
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

var (
	goSections = []string{".go.buildinfo", ".gopclntab", ".data.rel.ro.gopclntab"}
	toolchain  = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(beta|rc)(\d+))?`)

	errNoBuildInfo = errors.New("it is a Go program whose build information is missing or damaged")
)

func (x *indexer) readExecutable(content *Content, entry rootfs.Entry, file *io.SectionReader) error {
	var sections map[string]span
	f, err := openELF(file)
	if err == nil {
		sections, err = f.find(append([]string{auditSection, commentSection}, goSections...)...)
	}
	if err != nil {
		err = x.readWithoutSections(content, file, f != nil && f.sections.count == 0)
	} else {
		err = errors.Join(x.readGo(content, f, file, sections), x.readRust(content, file, sections))
	}
	if err != nil || len(content.Packages) > 0 {
		return err
	}
	if packed, err := x.holds(file, span{0, packedWithin}, packedMarker); packed || err != nil {
		return cmp.Or(err, errors.New("it is packed with UPX"))
	}
	if entry.Mode&0o111 == 0 || !mayBeProgram(entry.Path) {
		return nil
	}
	content.Unseen = Program
	isRust, err := x.holds(file, sections[commentSection], rustMarker)
	if isRust {
		content.Unseen = RustProgram
	}
	return err
}

// readWithoutSections searches all of a file whose section table is absent or damaged.
func (x *indexer) readWithoutSections(content *Content, file *io.SectionReader, absent bool) error {
	all := span{0, file.Size()}
	if isGo, err := x.holds(file, all, buildInfoMarker); err != nil {
		return err
	} else if isGo && absent {
		return x.readBuildInfo(content, file)
	} else if isGo {
		return errNoBuildInfo
	}
	audited, err := x.holds(file, all, "\x00"+auditSection+"\x00")
	if audited {
		return errors.New("it is a Rust program whose audit data can't be found")
	}
	return err
}

func (x *indexer) readGo(content *Content, f *elfFile, file *io.SectionReader, sections map[string]span) error {
	for _, name := range goSections {
		if _, found := sections[name]; found {
			return x.readBuildInfo(content, file)
		}
	}
	// A linker script may have merged Go's sections into others.
	segments, _ := f.loaded() // an object file has none
	for _, s := range segments {
		if s.flags&elf.PF_W == 0 {
			continue
		}
		if marked, err := x.holds(file, s.span, buildInfoMarker); err != nil {
			return err
		} else if marked {
			return x.readBuildInfo(content, file)
		}
	}
	return nil
}

func (x *indexer) readBuildInfo(content *Content, file *io.SectionReader) error {
	info, err := buildinfo.Read(&rationed{file, maxDirectoryBytes})
	if err != nil {
		return errNoBuildInfo
	}
	version, known := stdlibVersion(info.GoVersion)
	if known {
		x.add(content, newPackage(KindGo, "stdlib", version))
	}
	for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
		// A local replacement has no version, and is taken for the version that it replaces.
		if module.Replace != nil && strings.HasPrefix(module.Replace.Version, "v") {
			module = module.Replace
		}
		if version, versioned := strings.CutPrefix(module.Version, "v"); versioned {
			x.add(content, newPackage(KindGo, module.Path, version))
		}
	}
	if !known {
		return fmt.Errorf("it was built by %q, which is not a release of Go", info.GoVersion)
	}
	return nil
}

// stdlibVersion turns go1.21rc2 into 1.21.0-rc.2, as advisories write it.
func stdlibVersion(goVersion string) (string, bool) {
	match := toolchain.FindStringSubmatch(goVersion)
	if match == nil {
		return "", false
	}
	version := match[1] + cmp.Or(match[2], ".0")
	if match[3] != "" {
		version += "-" + match[3] + "." + match[4]
	}
	return version, true
}

// readRust reads the list of crates that cargo-auditable embeds.
func (x *indexer) readRust(content *Content, file *io.SectionReader, sections map[string]span) error {
	where, audited := sections[auditSection]
	if !audited {
		return nil
	}
	var audit struct {
		Packages []struct{ Name, Version, Kind string }
	}
	unpacked, err := zlib.NewReader(io.NewSectionReader(file, where.start, where.end-where.start))
	if err == nil {
		err = decodeJSON(unpacked, &audit)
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

func decodeJSON[T any](r io.Reader, document *T) error {
	data, err := io.ReadAll(io.LimitReader(r, maxMetadataBytes))
	if err != nil {
		return err
	}
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), document)
}

func (x *indexer) holds(file *io.SectionReader, where span, marker string) (bool, error) {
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
