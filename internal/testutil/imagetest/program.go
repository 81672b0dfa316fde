package imagetest

import (
	"context"
	"os"
	"os/exec"
	"regexp"
)

var linkedPattern = regexp.MustCompile(`(?m)(?:^\s|=> )/(lib\S+)`)

// Program returns Tar's entries for one of this machine's programs under a name, with its loader and libraries.
func Program(name, path string) []string {
	entries := []string{name + "=" + string(Must(os.ReadFile(path)))}
	linked, _ := exec.CommandContext(context.Background(), "ldd", path).Output() // a static one has none
	for _, library := range linkedPattern.FindAllStringSubmatch(string(linked), -1) {
		entries = append(entries, library[1]+"="+string(Must(os.ReadFile("/"+library[1]))))
	}
	return entries
}
