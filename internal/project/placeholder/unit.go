package placeholder

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	execDirective        = regexp.MustCompile(`^\s*Exec(Start|StartPre|StartPost|Reload|Stop|StopPost|Condition)\s*=`)
	environmentDirective = regexp.MustCompile(`^\s*Environment\s*=`)
	wordEscapes          = strings.NewReplacer(`\`, `\\`, " ", `\x20`, `"`, `\x22`, "'", `\x27`, ";", `\x3b`)
)

// FillUnit fills a systemd unit so that a value can't add a directive, a specifier
// or, on Exec and Environment lines, a word.
func (t Template) FillUnit(lookup Lookup) (string, error) {
	values, err := t.values(lookup)
	if err != nil {
		return "", err
	}
	line := ""
	for i, value := range values {
		line = lastLogicalLine(line + t.literals[i])
		if strings.ContainsFunc(value, unicode.IsControl) {
			return "", fmt.Errorf("%s holds a line break or control character, which can't go into a unit", t.Refs[i])
		}
		if t.afterBackslash(i) || !strings.Contains(line, "=") && !isUnitComment(line) {
			return "", fmt.Errorf("%s must be in a directive's value, and not directly after a backslash", t.Refs[i])
		}
		value = strings.ReplaceAll(value, "%", "%%")
		switch {
		case execDirective.MatchString(line):
			value = execWord(value, line)
		case environmentDirective.MatchString(line):
			value = wordEscapes.Replace(value)
		case strings.HasSuffix(strings.TrimSpace(value), `\`):
			return "", fmt.Errorf("%s ends in a backslash, which would join two lines of the unit", t.Refs[i])
		}
		values[i] = value
		line += value
	}
	return t.join(values), nil
}

func execWord(value, lineSoFar string) string {
	if value == "" && strings.HasSuffix(lineSoFar, " ") && !insideQuotes(lineSoFar) {
		return `""`
	}
	return strings.ReplaceAll(wordEscapes.Replace(value), "$", "$$")
}

func insideQuotes(line string) bool {
	var open byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\':
			i++
		case c == open:
			open = 0
		case open == 0 && (c == '"' || c == '\''):
			open = c
		}
	}
	return open != 0
}

func lastLogicalLine(text string) string {
	text = strings.ReplaceAll(text, "\\\n", " ")
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func isUnitComment(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";")
}
