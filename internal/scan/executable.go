package scan

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
)

// largestInMemory is the largest executable that isn't put in a temporary file.
const largestInMemory = 8 << 20

var (
	executableMagic = []string{"\x7fELF", "\xcf\xfa\xed\xfe"}
	toolchain       = regexp.MustCompile(`^go(\d+\.\d+)(\.\d+)?(?:(beta|rc)(\d+))?`)
)

func isExecutable(start []byte) bool { return slices.Contains(executableMagic, string(start)) }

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
		return Content{} // not built by Go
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
