package scan

import (
	"bytes"
	"io"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
)

// Most released Go programs are built from a checkout, so the toolchain records no version for their own
// module. They set a variable with the linker's -X flag instead.

var (
	linkerFlag      = regexp.MustCompile(`-X[= ]+['"]?([\w./~%-]+)\.(\w+)=['"]?([^\s'"]+)`)
	versionVariable = regexp.MustCompile(`(?i)^(app|build|git|release|current)?_?(version|ver|tag)$`)
	releaseVersion  = regexp.MustCompile(`^v?(\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)[.\d]*)?)(?:[+-][\w.+-]+)?$`)
	majorSuffix     = regexp.MustCompile(`^v\d+$`)
)

// mainVersion returns the version of a program's own module, without its "v", or "". f may be nil.
func mainVersion(info *debug.BuildInfo, f *elfFile, sections map[string]section) string {
	recorded, isRecorded := strings.CutPrefix(info.Main.Version, "v")
	// A checkout without tags gets a version that is before every release.
	if isRecorded && !strings.Contains(recorded, ".0.0-") {
		return recorded
	}
	var values []string
	if flags := buildSetting(info, "-ldflags"); flags != "" {
		values = flagValues(flags, info.Main.Path)
	} else if f != nil { // -trimpath keeps the flags out of the build information
		values = linkedStrings(f, sections)
	}
	if version := onlyVersion(values, info.Main.Path); version != "" || !isRecorded {
		return version
	}
	return recorded
}

func buildSetting(info *debug.BuildInfo, key string) string {
	for _, setting := range info.Settings {
		if setting.Key == key {
			return setting.Value
		}
	}
	return ""
}

// flagValues returns what -X gives the module's own version variables or, failing that, those of a library.
func flagValues(flags, module string) []string {
	var own, others []string
	for _, match := range linkerFlag.FindAllStringSubmatch(flags, -1) {
		importPath := match[1]
		variable := match[2]
		value := match[3]
		switch {
		case !versionVariable.MatchString(variable):
		case importPath == "main" || isInModule(importPath, module):
			own = append(own, value)
		case !strings.HasPrefix(importPath, "k8s.io/") || strings.HasPrefix(module, "k8s.io/"): // or it is Kubernetes' version
			others = append(others, value)
		}
	}
	if len(own) > 0 {
		return own
	}
	return others
}

// linkedStrings returns the short values that -X gave to variables. The linker ends each with a NUL,
// whereas the strings in Go's source are packed with nothing between them.
func linkedStrings(f *elfFile, sections map[string]section) []string {
	const shortest, longest, mostVariableBytes = 5, 48, 32 << 20
	variables, constants := sections[variablesSection], sections[constantsSection]
	data, err := io.ReadAll(io.NewSectionReader(f.r, variables.start, min(variables.end-variables.start, mostVariableBytes)))
	if err != nil {
		return nil
	}
	var values []string
	text := make([]byte, longest+1)
	for wordBytes := f.pick(4, 8); len(data) >= 2*wordBytes; data = data[wordBytes:] {
		offset := constants.start + f.word(data, 0, 0) - constants.address
		length := f.word(data, 4, 8)
		if length < shortest || length > longest || offset < constants.start || offset+length >= constants.end {
			continue
		}
		if _, err := f.r.ReadAt(text[:length+1], offset); err == nil && bytes.IndexByte(text, 0) == int(length) {
			values = append(values, string(text[:length]))
		}
	}
	return values
}

// onlyVersion returns "" unless exactly one version that the module can have is among the values.
func onlyVersion(values []string, module string) string {
	var versions []string
	major := path.Base(module)
	for _, value := range values {
		match := releaseVersion.FindStringSubmatch(value)
		if match != nil && match[1] != "0.0.0" && (!majorSuffix.MatchString(major) || strings.HasPrefix("v"+match[1], major+".")) {
			versions = append(versions, match[1])
		}
	}
	slices.Sort(versions)
	if len(slices.Compact(versions)) != 1 {
		return ""
	}
	return versions[0]
}
