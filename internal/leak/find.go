package leak

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Span is a secret's place in a text. Name is what the text calls it, if anything.
type Span struct {
	Start, End int
	Name       string
}

var (
	privateKey = regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$))`)

	// In each shape, the first group is the secret.
	shapes = []*regexp.Regexp{
		privateKey,
		regexp.MustCompile(`://[^\s/:@"']*:([^\s/"']+)@`),
		regexp.MustCompile(`://[^\s/:@"']+:([^\s/@"']*[^\s/@"'0-9][^\s@"']*)@[\w.-]+`),
		regexp.MustCompile(`://([\w.~-]{20,})@`),
		regexp.MustCompile(`\w:([^\s"':]+)@(?:tcp|unix)\(`),
		regexp.MustCompile(`\b(?:Bearer|Basic) ([\w.~+/-]*[0-9=][\w.~+/=-]*)`),
		regexp.MustCompile(`\b(?:curl|wget)\b[^\n]* (?:-u|--user)[ =]["']?[^\s:]+:([^\s"']+)`),
		regexp.MustCompile(`\b(?:mysql|mariadb)[\w-]* (?:[^\n]* )?-p["']?([^\s"']+)`),
		regexp.MustCompile(`\b(?:redis|valkey)-cli (?:[^\n]* )?-a ["']?([^\s"']+)`),
		regexp.MustCompile(`(?i)\b(?:PASSWORD|IDENTIFIED(?: WITH \w+)? BY)\s+'((?:[^'\n]|'')+)'`),
		regexp.MustCompile(`\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_(?:live|test)_|sk-|hvs\.|AIza|AGE-SECRET-KEY-)[\w-]{16,})`),
		regexp.MustCompile(`\b(eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)`),
		regexp.MustCompile(`(\$(?:2[abxy]|apr1|[56y]|argon2id?)\$[\w./$=,+]{20,})`),
		regexp.MustCompile(`(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)`),
	}

	// In each of these, the first group is a name, and its value follows the match.
	namings = []*regexp.Regexp{
		regexp.MustCompile(`([A-Za-z_][\w.-]*)(?:["']\]?[ \t]*(?:=>|[=:])|[ \t]*(?:=>|=|:[ \t]))[ \t]*`),
		regexp.MustCompile(`(?:^|\s)--([\w.-]+)[ \t]+`),
		regexp.MustCompile(`(?m)^[ \t]*(requirepass|masterauth|password)[ \t]+`),
		regexp.MustCompile(`define\([ \t]*["'](\w+)["'],[ \t]*`),
		regexp.MustCompile(`<(\w*[Pp]assword|[Ss]ecret|[Tt]oken|\w+Key)>`),
	}

	// reference is a value that only says where the secret is: a variable, a template's action or a call.
	reference  = regexp.MustCompile(`^(\$[A-Za-z_]\w*$|\$[{(]|\{\{|%\(|[\w.]+[(\[]$|[\w.]+\(\w*\)$|[-=>|{\[]$|(Bearer|Basic)$)`)
	linePrefix = regexp.MustCompile(`(^|\n)[ \t]*(- |export )?$`)
)

// Find returns the secrets in a text, in order and without overlap.
func Find(text string) []Span {
	var spans []Span
	for _, shape := range shapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, Span{Start: match[2], End: match[3]})
		}
	}
	for _, naming := range namings {
		for _, match := range naming.FindAllStringSubmatchIndex(text, -1) {
			span := valueAt(text, match[1], linePrefix.MatchString(text[max(0, match[2]-80):match[2]]))
			span.Name = text[match[2]:match[3]]
			value, isFlag := text[span.Start:span.End], strings.HasSuffix(text[:match[2]], "--")
			// By itself, "key" is too often a map's.
			if value != "" && !strings.EqualFold(span.Name, "key") && (!isFlag || value[0] != '-') && IsSecret(span.Name, value) {
				spans = append(spans, span)
			}
		}
	}
	return Apart(slices.DeleteFunc(spans, func(s Span) bool { return reference.MatchString(text[s.Start:s.End]) }))
}

// valueAt takes a quoted value to its quote. One that has a line to itself may hold what would end one in a connection string.
func valueAt(text string, start int, ownsLine bool) Span {
	rest, ends := text[start:], " \t\r\n\"'<;&,"
	if rest != "" && (rest[0] == '"' || rest[0] == '\'') {
		start, rest, ends = start+1, rest[1:], rest[:1]+"\n"
	} else if ownsLine {
		ends = " \t\r\n\"'"
	}
	if end := strings.IndexAny(rest, ends); end >= 0 {
		rest = rest[:end]
	}
	if ends[0] == ' ' {
		rest = strings.TrimRight(rest, ";,")
	}
	return Span{Start: start, End: start + len(rest)}
}

// Apart sorts spans, and joins those that overlap.
func Apart(spans []Span) (apart []Span) {
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	for _, span := range spans {
		if last := len(apart) - 1; last >= 0 && span.Start < apart[last].End {
			apart[last].End, apart[last].Name = max(apart[last].End, span.End), cmp.Or(apart[last].Name, span.Name)
		} else {
			apart = append(apart, span)
		}
	}
	return apart
}
