package compose

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"

	"github.com/outfit/outfit/internal/image"
)

const elfMachineOffset = 18

var machines = map[string]elf.Machine{
	"386": elf.EM_386, "amd64": elf.EM_X86_64, "arm": elf.EM_ARM, "arm64": elf.EM_AARCH64,
	"loong64": elf.EM_LOONGARCH, "mips64le": elf.EM_MIPS, "ppc64le": elf.EM_PPC64,
	"riscv64": elf.EM_RISCV, "s390x": elf.EM_S390,
}

// A macOS program starts with one of these.
const (
	machOMagic     = "\xcf\xfa\xed\xfe"
	universalMagic = "\xca\xfe\xba\xbe\x00\x00\x00\x02"
)

// checkArchitecture refuses a program that is built for another of the platforms.
// Other ELF files, such as eBPF objects and firmware, are data.
func checkArchitecture(files fs.FS, name string, platform image.Platform) error {
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	start := make([]byte, elfMachineOffset+2)
	if n, _ := io.ReadFull(file, start); n < len(start) { // writing reports a read error
		return nil
	}
	if target := builtFor(start); target != "" && target != platform.Architecture {
		return fmt.Errorf("%s is built for %s, but this platform of the image is %s", name, target, platform)
	}
	return nil
}

// builtFor returns "macOS" or the architecture of a Linux program, and "" for data.
func builtFor(start []byte) string {
	if bytes.HasPrefix(start, []byte(machOMagic)) || bytes.HasPrefix(start, []byte(universalMagic)) {
		return "macOS"
	}
	if string(start[:4]) != elf.ELFMAG {
		return ""
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(start[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	built := elf.Machine(order.Uint16(start[elfMachineOffset:]))
	for architecture, machine := range machines {
		if machine == built {
			return architecture
		}
	}
	return ""
}
