package text

import (
	"strings"
	"unicode"
)

// Line makes someone else's text fit into a message: one printable line, cut short after most characters.
func Line(written string, most int) string {
	words := strings.FieldsFunc(written, func(c rune) bool { return unicode.IsSpace(c) || !unicode.IsPrint(c) })
	line := []rune(strings.Join(words, " "))
	if len(line) <= most {
		return string(line)
	}
	return strings.TrimSpace(string(line[:most])) + "..."
}
