package imagetest

import (
	"context"
	"debug/elf"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

var linkedPattern = regexp.MustCompile(`=> (/lib\S+)`)

// Program returns Tar's entries for one of this machine's programs under a name, with its loader and libraries.
func Program(name, path string) []string {
	entries := []string{name + "=" + string(Must(os.ReadFile(path)))}
	add := func(needed string) { entries = append(entries, needed[1:]+"="+string(Must(os.ReadFile(needed)))) }
	file := Must(elf.Open(path))
	defer file.Close()
	if loader := file.Section(".interp"); loader != nil {
		add(strings.TrimRight(string(Must(loader.Data())), "\x00"))
	}
	linked, _ := exec.CommandContext(context.Background(), "ldd", path).Output() // a static one has none
	for _, library := range linkedPattern.FindAllStringSubmatch(string(linked), -1) {
		add(library[1])
	}
	return entries
}
