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

const (
	goStandardLibrary = "stdlib"

	buildInfoSection = ".go.buildinfo"
	constantsSection = ".rodata"
	relocatedSection = ".data.rel.ro"
	variablesSection = ".data"
)

var (
	functionTableSections = []string{".gopclntab", ".data.rel.ro.gopclntab"}
	goSections            = append([]string{buildInfoSection, constantsSection, relocatedSection, variablesSection}, functionTableSections...)

	toolchain = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(beta|rc)(\d+))?`)

	errNoBuildInfo = errors.New("it is a Go program whose build information is missing or damaged")
)

func (x *indexer) readGo(content *Content, f *elfFile, file *io.SectionReader, sections map[string]section) error {
	for _, name := range append([]string{buildInfoSection}, functionTableSections...) {
		if _, found := sections[name]; found {
			return x.readBuildInfo(content, f, file, sections)
		}
	}
	// A linker script may have merged Go's sections into others.
	segments, _ := f.loaded() // an object file has none
	for _, s := range segments {
		if s.flags&elf.PF_W == 0 {
			continue
		}
		if marked, err := x.containsMarker(file, s.span, buildInfoMarker); err != nil {
			return err
		} else if marked {
			return x.readBuildInfo(content, f, file, sections)
		}
	}
	return nil
}

// readBuildInfo takes a nil f for a file with no section table.
func (x *indexer) readBuildInfo(content *Content, f *elfFile, file *io.SectionReader, sections map[string]section) error {
	info, err := inlineBuildInfo(file, sections[buildInfoSection].span)
	if err != nil {
		info, err = buildinfo.Read(&limitedReaderAt{file, maxDirectoryBytes})
	}
	if err != nil {
		return errNoBuildInfo
	}
	content.Go = &GoProgram{OS: buildSetting(info, "GOOS"), Architecture: buildSetting(info, "GOARCH")}
	if f != nil {
		content.Go.Functions = x.readFunctions(f, sections, info.Path)
	}
	version, known := stdlibVersion(info.GoVersion)
	if known {
		x.add(content, newPackage(KindGo, goStandardLibrary, version))
	}
	x.addMainModule(content, info, mainVersion(info, f, sections))
	for _, module := range info.Deps {
		x.addDependency(content, module)
	}
	if !known {
		return fmt.Errorf("it was built by %.40q, which is not a release of Go", info.GoVersion)
	}
	return nil
}

func (x *indexer) addMainModule(content *Content, info *debug.BuildInfo, version string) {
	module := strings.Clone(info.Main.Path)
	content.Go.Module = module
	content.Go.ModuleVersion = strings.Clone(version)
	switch {
	case module == "":
	case version == "":
		content.Omission = UnversionedGo
		content.Go.UnversionedModule = module
	default:
		x.add(content, newPackage(KindGo, module, strings.Clone(version)))
	}
}

func (x *indexer) addDependency(content *Content, module *debug.Module) {
	// A local replacement has no version, and is taken for the version that it replaces.
	if replacement := module.Replace; replacement != nil && strings.HasPrefix(replacement.Version, "v") {
		if replacement.Path != module.Path {
			content.Go.Forks = append(content.Go.Forks, strings.Clone(replacement.Path))
		}
		module = replacement
	}
	if version, versioned := strings.CutPrefix(module.Version, "v"); versioned && version != "" && module.Path != "" {
		x.add(content, newPackage(KindGo, strings.Clone(module.Path), strings.Clone(version)))
	}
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
		texts[i] = string(data[width:][:length])
		data = data[width:][length:]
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
