package scan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
)

// Unseen is a kind of software that no verdict speaks for.
type Unseen uint8

// The kinds.
const (
	NothingUnseen Unseen = iota
	Program
	RustProgram
	ForeignProgram
	GuessedJar
	RubyGem
	ComposerList
	DotNetList
	CondaPackage
	UnversionedGo
	VendorPackage
)

var phrases = [...]struct{ noun, rest string }{
	Program:        {"program", "that no package owns"},
	RustProgram:    {"Rust program", "without audit data"},
	ForeignProgram: {"program", "for another operating system"},
	GuessedJar:     {"Java archive", "with no Maven identity"},
	RubyGem:        {"Ruby gem", "that the scanner doesn't read"},
	ComposerList:   {"list", "of PHP packages that the scanner doesn't read"},
	DotNetList:     {"list", "of .NET packages that the scanner doesn't read"},
	UnversionedGo:  {"Go module", "that is a program's own and has no version"},
	VendorPackage:  {"package", "from a vendor's repository, which the distribution's advisories may lack"},
	CondaPackage:   {"conda package", "that the scanner doesn't read"},
}

// unreadPackaging tells from a path that it describes packages of a kind that isn't read.
func unreadPackaging(name string) Unseen {
	switch {
	case strings.HasSuffix(name, ".gemspec") && strings.Contains(name, "/specifications/"):
		return RubyGem
	case !strings.HasSuffix(name, ".json"):
		return NothingUnseen
	case strings.HasSuffix(name, "/composer/installed.json"):
		return ComposerList
	case strings.HasSuffix(name, ".deps.json"):
		return DotNetList
	case strings.Contains(name, "/conda-meta/"):
		return CondaPackage
	default:
		return NothingUnseen
	}
}

// isForeignProgram recognises Windows and macOS programs by their first four bytes, except
// for the launchers that pip and setuptools carry everywhere.
func isForeignProgram(name, start string) bool {
	isProgram := strings.HasPrefix(start, "MZ") && strings.EqualFold(path.Ext(name), ".exe") || start == "\xcf\xfa\xed\xfe"
	return isProgram && !strings.Contains(name, "-packages/")
}

// notes counts the files of each kind, and keeps the first as an example.
type notes map[Unseen]note

type note struct {
	count   int
	example string
}

func (n notes) add(kind Unseen, name string) {
	if known, seen := n[kind]; seen {
		n[kind] = note{known.count + 1, known.example}
	} else if kind != NothingUnseen {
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
