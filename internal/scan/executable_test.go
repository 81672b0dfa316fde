package scan

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const audit = `{"packages": [{"name": "a", "version": "1.0.0"}, {"name": "cc", "version": "1.0.0", "kind": "build"}]}`

func goProgram(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "program")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, ".")
	build.Dir, build.Env = "../../examples/demo/app", append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0", "GOWORK=off")
	imagetest.Check(build.Run())
	return string(imagetest.Must(os.ReadFile(path)))
}

// elfWith makes an executable with that much code, and one section after it or, if among is set,
// at the code's end.
func elfWith(code uint32, among bool, name, content string) string {
	const headerBytes, segmentBytes, sectionBytes = 64, 56, 64
	names, start := "\x00"+name+"\x00", headerBytes+segmentBytes+uint64(code)
	end := start + uint64(len(content))
	segment := elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Filesz: start}
	if among {
		segment.Filesz = end
	}
	out := imagetest.Must(binary.Append(nil, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Phoff: headerBytes, Phentsize: segmentBytes, Phnum: 1,
		Shoff: end + uint64(len(names)), Shentsize: sectionBytes, Shnum: 3, Shstrndx: 2,
	}))
	out = append(imagetest.Must(binary.Append(out, binary.LittleEndian, segment)), strings.Repeat("c", int(code))+content+names...)
	return string(imagetest.Must(binary.Append(out, binary.LittleEndian, []elf.Section64{
		{}, {Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: start, Size: end - start}, {Type: uint32(elf.SHT_STRTAB), Off: end, Size: uint64(len(names))},
	})))
}

func deflated(text string) string {
	var out strings.Builder
	packed := zlib.NewWriter(&out)
	imagetest.Must(io.WriteString(packed, text))
	imagetest.Check(packed.Close())
	return out.String()
}

func TestARealGoBinaryIsFoundWhereverItEndsUp(t *testing.T) {
	stdlib, _ := stdlibVersion(runtime.Version())
	want := []Installed{
		{Package: newPackage(KindGo, "stdlib", stdlib), Ecosystem: "Go", Path: "/data.bin", Layer: 1},
		{Package: newPackage(KindGo, "example.com/greeting", "1.0.0"), Ecosystem: "Go", Path: "/data.bin", Layer: 1},
	}
	const sectionTableOffset, sectionCountOffset = 0x28, 0x3c
	program := goProgram(t)
	for name, variant := range map[string]string{
		"in memory":              program,
		"too large for that":     program + strings.Repeat("\x00", largestInMemory),
		"an empty segment first": program[:64] + "\x07" + strings.Repeat("\x00", 55) + program[64+56:],
		"with no sections":       program[:sectionTableOffset] + "\x00\x00\x00\x00" + program[sectionTableOffset+4:sectionCountOffset] + "\x00\x00\x00\x00" + program[sectionCountOffset+4:],
		"with sections renamed":  strings.NewReplacer(".go.buildinfo\x00", ".xx.xxxxxxxxx\x00", ".gopclntab\x00", ".xxxxxxxxx\x00").Replace(program),
	} {
		got := inventoryOf(t, []string{"hidden=" + variant, "data.bin=>hidden"}, []string{".wh.hidden="})
		unseen := []string{"1 Go module built as a program with no version: /data.bin"}
		if diff := cmp.Diff(want, got.Installed) + cmp.Diff(unseen, got.NotCovered); diff != "" {
			t.Errorf("%s: %q %s", name, got.Gaps, diff)
		}
	}
	for name, damaged := range map[string]string{
		"with no section table":     program[:sectionTableOffset] + "\xff\xff\xff\x7f" + program[sectionTableOffset+4:],
		"with no build information": strings.ReplaceAll(program, buildInfoMarker, strings.Repeat("x", len(buildInfoMarker))),
	} {
		if got := inventoryOf(t, []string{"tool=" + damaged}); len(got.Gaps) != 1 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestGoVersionsAreWrittenAsAdvisoriesWriteThem(t *testing.T) {
	for version, want := range map[string]string{
		"go1.22.3": "1.22.3", "go1.20": "1.20.0", "go1.21rc2": "1.21.0-rc.2", "go1.22.3 X:boringcrypto": "1.22.3", "devel go1.23-abc": "",
	} {
		if got, _ := stdlibVersion(version); got != want {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}

func TestRustAndOtherPrograms(t *testing.T) {
	const large = 2 * largestInMemory
	small := elfWith(0, false, auditSection, deflated(audit))
	inventoryCases{
		"audit data":              {[][]string{{"tool=" + small}}, "crates.io a 1.0.0", ""},
		"after much code":         {[][]string{{"tool=" + elfWith(large, false, auditSection, deflated(audit))}}, "crates.io a 1.0.0", ""},
		"in code that isn't kept": {[][]string{{"tool=" + elfWith(large, true, auditSection, deflated(audit))}}, "", "audit data is damaged"},
		"damaged":                 {[][]string{{"tool=" + elfWith(0, false, auditSection, "garbage")}}, "", "audit data is damaged"},
		"a bomb":                  {[][]string{{"tool=" + elfWith(0, false, auditSection, deflated(strings.Repeat(" ", maxMetadataBytes)+audit))}}, "", "audit data is damaged"},
		"no section table":        {[][]string{{"tool=" + small[:len(small)-9]}}, "", "audit data can't be found"},
		"a packed program":        {[][]string{{"tool=\x7fELF UPX!"}}, "", "packed with UPX"},
		"neither Go nor Rust":     {[][]string{{"tool=\x7fELF and more"}}, "", ""},
	}.check(t)
	got := inventoryOf(t, []string{"tool=" + elfWith(0, false, commentSection, "rustc version 1.80.0")}).NotCovered
	if diff := cmp.Diff([]string{"1 Rust program without audit data: /tool"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestALargeProgramsCodeNeverReachesTheDisk(t *testing.T) {
	const code = 4 * largestInMemory
	program := elfWith(code, false, commentSection, "GCC")
	path := filepath.Join(t.TempDir(), "scratch")
	imagetest.Must(IndexLayer(t.Context(), bytes.NewReader(imagetest.Tar("tool="+program)), func() (*os.File, error) { return os.Create(path) }))
	if written := bytes.Count(imagetest.Must(os.ReadFile(path)), []byte("c")); written > spoolWriteBytes {
		t.Errorf("%d bytes of code were written", written)
	}
}
