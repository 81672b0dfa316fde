package progress

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable spells out control characters, so that text from an image, an advisory
// or a node can't drive the terminal or rewrite a line of a plan.
func Printable(text string) string {
	if !strings.ContainsFunc(text, drivesTerminal) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if drivesTerminal(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func drivesTerminal(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}
