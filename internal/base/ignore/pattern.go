package ignore

import (
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// pattern is one line of a .gitignore. go-git's matcher isn't used, because it lets a line such as
// !config bring back the ignored files in that folder, which git doesn't.
type pattern struct {
	// folder is where the glob starts.
	folder      string
	glob        string
	negated     bool
	onlyFolders bool
}

var (
	// trailingSpaces don't count, unless a backslash quotes them.
	trailingSpaces = regexp.MustCompile(`(\\.)? *$`)

	// toDoublestar respells what doublestar reads otherwise than git does.
	toDoublestar = strings.NewReplacer(
		`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
		"[:alnum:]", "a-zA-Z0-9", "[:alpha:]", "a-zA-Z", "[:digit:]", "0-9",
		"[:lower:]", "a-z", "[:upper:]", "A-Z", "[:xdigit:]", "a-fA-F0-9", "[:space:]", " \t",
	)
)

func parsePatterns(folder, text string) (patterns []pattern) {
	for line := range strings.Lines(text) {
		line = trailingSpaces.ReplaceAllString(strings.TrimRight(line, "\r\n"), "$1")
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		p := pattern{folder: folder}
		line, p.negated = strings.CutPrefix(line, "!")
		line, p.onlyFolders = strings.CutSuffix(line, "/")
		switch {
		case !strings.Contains(line, "/"):
			line = "**/" + line
		case strings.HasSuffix(line, "/**"): // what is in the folder, and not the folder
			line += "/*"
		}
		p.glob = toDoublestar.Replace(strings.TrimPrefix(line, "/"))
		if doublestar.ValidatePattern(p.glob) { // git passes over a broken one too
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// matches takes a path that lies in the pattern's folder.
func (p pattern) matches(path string, isFolder bool) bool {
	name := strings.TrimPrefix(path[len(p.folder):], "/")
	return (isFolder || !p.onlyFolders) && doublestar.MatchUnvalidated(p.glob, name)
}
