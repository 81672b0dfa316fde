package detect

import (
	"regexp"
	"strings"
)

var (
	linePrefix     = regexp.MustCompile(`(^|\n)[ \t]*(- |export )?$`)
	inFlow         = regexp.MustCompile(`[{,][ \t]*$|["']$`)
	quotedValue    = regexp.MustCompile(`^(?:"((?:[^"\\\n]|\\.)*)"|'((?:[^'\n]|'')*)')`)
	restOfLine     = regexp.MustCompile(`^([^\r\n]*?)[;,]?[ \t]*(?:[ \t]#[^\n]*)?(?:\r?\n|$)`)
	upToNextPair   = regexp.MustCompile(`^([^;"'\n]*);[ \t]*[A-Za-z][\w ]{2,}=`)
	word           = regexp.MustCompile(`^([^\s"']*?)[;,]?(?:[\s"']|$)`)
	wordInALine    = regexp.MustCompile(`^([^\s"'<;&,}\]]*)`)
	blockIndicator = regexp.MustCompile(`^[|>][-+0-9]*$`)
	indented       = regexp.MustCompile(`^([ \t]*)(- +)?([^\r\n]*)`)
)

// valuesAt returns the value that starts at a place, or the lines of one that YAML continues below. before is the
// text up to its name, and separator what stands between the two.
func valuesAt(text string, start int, before, separator string, onlyQuoted bool) []Span {
	rest := text[start:min(len(text), start+longestValue)]
	ownsLine := linePrefix.MatchString(before)
	form := wordInALine
	switch {
	case quotedValue.MatchString(rest):
		form = quotedValue
	case onlyQuoted, strings.HasPrefix(separator, ":") && !ownsLine && !inFlow.MatchString(before): // prose
		return nil
	case separator == "=" && upToNextPair.MatchString(rest):
		form = upToNextPair
	case ownsLine && separator == "=":
		form = word
	case ownsLine && strings.ContainsAny(separator, ":="):
		form = restOfLine
	}
	match := form.FindStringSubmatchIndex(rest)
	if match == nil {
		return nil
	} else if match[2] < 0 {
		match = match[2:]
	}
	value := rest[match[2]:match[3]]
	if form == restOfLine && (value == "" || blockIndicator.MatchString(value)) {
		return linesBelow(text, start+match[1], len(before)-strings.LastIndexByte(before, '\n')-1, value == "")
	}
	return []Span{{Start: start + match[2], End: start + match[3]}}
}

// linesBelow takes each line by itself, so that the indentation stays in the file.
func linesBelow(text string, start, indent int, isList bool) (spans []Span) {
	for line := range strings.Lines(text[start:]) {
		match := indented.FindStringSubmatchIndex(line)
		depth := match[3]
		isItem := match[4] >= 0
		value := line[match[6]:match[7]]
		switch {
		case value == "":
		case depth <= indent && (!isList ||
			depth < indent), isList && (!isItem || strings.Contains(value, ": ") || strings.HasSuffix(value, ":")):
			return spans
		default:
			span := Span{Start: start + match[6], End: start + match[7]}
			if isList && len(value) > 1 && quotedValue.FindString(value) == value {
				span.Start = span.Start + 1
				span.End = span.End - 1
			}
			spans = append(spans, span)
		}
		start += len(line)
	}
	return spans
}
