package layers

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/oci"
)

const (
	elfMachineOffset  = 18
	programStartBytes = elfMachineOffset + 2
)

var machines = map[string]elf.Machine{
	"386": elf.EM_386, "amd64": elf.EM_X86_64, "arm": elf.EM_ARM, "arm64": elf.EM_AARCH64,
	"loong64": elf.EM_LOONGARCH, "mips64le": elf.EM_MIPS, "ppc64le": elf.EM_PPC64,
	"riscv64": elf.EM_RISCV, "s390x": elf.EM_S390,
}

var otherSystems = []elf.OSABI{elf.ELFOSABI_NETBSD, elf.ELFOSABI_SOLARIS, elf.ELFOSABI_FREEBSD, elf.ELFOSABI_OPENBSD}

// A macOS program starts with one of these.
const (
	machOMagic     = "\xcf\xfa\xed\xfe"
	universalMagic = "\xca\xfe\xba\xbe\x00\x00\x00\x02"
)

// Suits refuses a program that is built for another of the platforms. Other ELF files, such as eBPF objects and
// firmware, are data.
func (w Written) Suits(platform oci.Platform) error {
	for _, target := range slices.Sorted(maps.Keys(w.Programs)) {
		if target != platform.Architecture {
			return fmt.Errorf("%s is built for %s, but this platform of the image is %s", w.Programs[target], target, platform)
		}
	}
	return nil
}

// builtFor returns another system's name or the architecture of a Linux program, and "" for data.
func builtFor(start []byte) string {
	if len(start) < programStartBytes {
		return ""
	} else if bytes.HasPrefix(start, []byte(machOMagic)) || bytes.HasPrefix(start, []byte(universalMagic)) {
		return "macOS"
	}
	if string(start[:4]) != elf.ELFMAG {
		return ""
	}
	if system := elf.OSABI(start[elf.EI_OSABI]); slices.Contains(otherSystems, system) {
		return strings.TrimPrefix(system.String(), "ELFOSABI_")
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
