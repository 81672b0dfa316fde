package scan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
)

// Omission is a kind of software that no verdict speaks for.
type Omission uint8

// The kinds.
const (
	NoOmission Omission = iota
	Program
	RustProgram
	ForeignProgram
	GuessedJar
	ComposerBranch
	CondaPackage
	UnversionedGo
	VendorPackage
	ClosedArchive
)

var phrases = [...]struct{ noun, rest string }{
	Program:        {"program", "that no package owns"},
	RustProgram:    {"Rust program", "without audit data"},
	ForeignProgram: {"program", "for another operating system"},
	GuessedJar:     {"Java archive", "with no Maven identity"},
	ComposerBranch: {"list", "of PHP packages with a branch in place of a version"},
	CondaPackage:   {"conda package", "that no feed has advisories for"},
	UnversionedGo:  {"Go module", "built as a program with no version"},
	VendorPackage:  {"package", "from a vendor's repository, which the distribution's advisories may lack"},
	ClosedArchive:  {"zip file", "that can't be opened"},
}

// isForeignProgram recognises Windows and macOS programs by their first four bytes, except
// for the launchers that pip and setuptools carry everywhere.
func isForeignProgram(name, start string) bool {
	isProgram := strings.HasPrefix(start, "MZ") && strings.EqualFold(path.Ext(name), ".exe") || start == "\xcf\xfa\xed\xfe"
	return isProgram && !strings.Contains(name, "-packages/")
}

// notes counts the files of each kind, and keeps the first as an example.
type notes map[Omission]note

type note struct {
	count   int
	example string
}

func (n notes) add(kind Omission, name string) {
	if known, seen := n[kind]; seen {
		n[kind] = note{known.count + 1, known.example}
	} else if kind != NoOmission {
		n[kind] = note{1, name}
	}
}

func (n notes) sentences() []string {
	var sentences []string
	for _, kind := range slices.Sorted(maps.Keys(n)) {
		lead := ", such as"
		if n[kind].count == 1 {
			lead = ":"
		}
		sentences = append(sentences, fmt.Sprintf("%s %s%s %s", text.Count(n[kind].count, phrases[kind].noun), phrases[kind].rest, lead, n[kind].example))
	}
	return sentences
}
