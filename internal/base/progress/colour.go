package progress

import "regexp"

const (
	red    = "\x1b[31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	plain  = "\x1b[0m"
)

// Colour only repeats what a line's first word or sign says, so nothing is lost without it.
var colours = []struct {
	colour string
	start  *regexp.Regexp
}{
	{red, regexp.MustCompile(`(?m)^(error:|(rejected|unassessed|failed) |  - |      -.*)`)},
	{green, regexp.MustCompile(`(?m)^(accepted |  \+ |      \+.*)`)},
	{yellow, regexp.MustCompile(`(?m)^(warning:|pending |  ~ |      ! .*)`)},
}

// Coloured is Printable, with verdicts, changes, warnings and errors in colour.
func Coloured(text string) string {
	text = Printable(text)
	for _, c := range colours {
		text = c.start.ReplaceAllStringFunc(text, func(start string) string {
			if waiver.MatchString(start) {
				return start
			}
			return c.colour + start + plain
		})
	}
	return text
}

// waiver matches a suggested waiver, which starts with a dash but isn't a removed line of a diff.
var waiver = regexp.MustCompile(`^ +- \{image: `)
