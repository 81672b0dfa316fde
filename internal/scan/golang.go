package scan

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"strings"
)

var (
	goSections = []string{".go.buildinfo", ".gopclntab", ".data.rel.ro.gopclntab"}
	toolchain  = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(beta|rc)(\d+))?`)

	errNoBuildInfo = errors.New("it is a Go program whose build information is missing or damaged")
)

func (x *indexer) readGo(content *Content, f *elfFile, file *io.SectionReader, sections map[string]span) error {
	for _, name := range goSections {
		if _, found := sections[name]; found {
			return x.readBuildInfo(content, file, sections[goSections[0]])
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
			return x.readBuildInfo(content, file, span{})
		}
	}
	return nil
}

func (x *indexer) readBuildInfo(content *Content, file *io.SectionReader, section span) error {
	info, err := inlineBuildInfo(file, section)
	if err != nil {
		info, err = buildinfo.Read(&rationed{file, maxDirectoryBytes})
	}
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
		if version, versioned := strings.CutPrefix(module.Version, "v"); versioned && version != "" && module.Path != "" {
			x.add(content, newPackage(KindGo, strings.Clone(module.Path), strings.Clone(version)))
		}
	}
	if info.Main.Path != "" && !strings.HasPrefix(info.Main.Version, "v") {
		content.Unseen = UnversionedGo
	}
	if !known {
		return fmt.Errorf("it was built by %.40q, which is not a release of Go", info.GoVersion)
	}
	return nil
}

// inlineBuildInfo reads the section as Go has written it since 1.18. Package buildinfo goes by
// segments instead, and is misled when a tool has reordered those, as conda-forge's do.
func inlineBuildInfo(file io.ReaderAt, section span) (*debug.BuildInfo, error) {
	const headerBytes, flagsAt, inlineFlag, frameBytes = 32, 15, 2, 16
	data := make([]byte, min(section.end-section.start, maxMetadataBytes))
	if _, err := file.ReadAt(data, section.start); err != nil {
		return nil, err
	}
	if len(data) < headerBytes || !bytes.HasPrefix(data, []byte(buildInfoMarker)) || data[flagsAt]&inlineFlag == 0 {
		return nil, errNoBuildInfo
	}
	data = data[headerBytes:]
	var texts [2]string
	for i := range texts {
		length, width := binary.Uvarint(data)
		if width <= 0 || length > uint64(len(data[width:])) {
			return nil, errNoBuildInfo
		}
		texts[i], data = string(data[width:][:length]), data[width:][length:]
	}
	version, modules := texts[0], texts[1]
	if modules != "" { // a program built outside a module has none
		if len(modules) <= 2*frameBytes || modules[len(modules)-frameBytes-1] != '\n' {
			return nil, errNoBuildInfo
		}
		modules = modules[frameBytes : len(modules)-frameBytes]
	}
	info, err := debug.ParseBuildInfo(modules)
	if err == nil {
		info.GoVersion = version
	}
	return info, err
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
