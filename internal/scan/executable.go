package scan

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
)

// largestInMemory is the largest executable that isn't put in a temporary file.
const largestInMemory = 8 << 20

// Go marks its build information, and UPX the programs that it packs.
const (
	buildInfoMarker = "\xff Go buildinf:"
	packedMarker    = "UPX!"
	packedWithin    = 1024
)

var toolchain = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(beta|rc)(\d+))?`)

func isExecutable(start []byte) bool { return string(start) == elf.ELFMAG }

// executableReader finds Go's build information, which takes random access.
type executableReader struct {
	scratch func() (*os.File, error)
	buffer  []byte
}

func (e *executableReader) read(r io.Reader, size int64) (Content, error) {
	if size <= largestInMemory {
		e.buffer = slices.Grow(e.buffer[:0], int(size))[:size]
		_, err := io.ReadFull(r, e.buffer)
		return goContent(bytes.NewReader(e.buffer)), err
	}
	file, err := e.scratch()
	if err != nil {
		return Content{}, err
	}
	defer file.Close()
	_, err = io.Copy(file, r)
	return goContent(file), err
}

func goContent(executable io.ReaderAt) Content {
	info, err := buildinfo.Read(executable)
	if err != nil {
		return withoutBuildInfo(executable)
	}
	content := Content{Format: GoBinary}
	add := func(name, version string) {
		content.Packages = append(content.Packages, Package{name, version, name, version})
	}
	if version, known := stdlibVersion(info.GoVersion); known {
		add("stdlib", version)
	} else {
		content.Problem = fmt.Sprintf("it was built by %q, which is not a release of Go", info.GoVersion)
	}
	for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
		// A local replacement has no version, and is taken for the version that it replaces.
		if module.Replace != nil && strings.HasPrefix(module.Replace.Version, "v") {
			module = module.Replace
		}
		if version, versioned := strings.CutPrefix(module.Version, "v"); versioned {
			add(module.Path, version)
		}
	}
	return content
}

// withoutBuildInfo tells a program that Go didn't build from one that hides what is in it.
func withoutBuildInfo(executable io.ReaderAt) Content {
	if holds(io.NewSectionReader(executable, 0, packedWithin), packedMarker) {
		return Content{Format: GoBinary, Problem: "it is packed with UPX"}
	}
	isGo := false
	if file, err := elf.NewFile(executable); err != nil || len(file.Sections) == 0 {
		isGo = holds(io.NewSectionReader(executable, 0, math.MaxInt64), buildInfoMarker)
	} else {
		isGo = slices.ContainsFunc(file.Sections, func(s *elf.Section) bool {
			return s.Type == elf.SHT_PROGBITS && (s.Name == ".go.buildinfo" || strings.HasSuffix(s.Name, ".gopclntab"))
		})
	}
	if isGo {
		return Content{Format: GoBinary, Problem: "it is a Go program whose build information is missing or damaged"}
	}
	return Content{}
}

func holds(r io.Reader, marker string) bool {
	const window = 64 << 10
	for buffered := bufio.NewReaderSize(r, window); ; {
		chunk, err := buffered.Peek(window)
		if found := bytes.Contains(chunk, []byte(marker)); found || err != nil {
			return found
		}
		_, _ = buffered.Discard(window - len(marker)) // that much is buffered
	}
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
