package detect

import (
	"cmp"
	"path"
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
	valuePatterns = []*regexp.Regexp{
		privateKey,
		regexp.MustCompile(`://[^\s/:@"']*:([^\s/"']+)@`),
		regexp.MustCompile(`://[^\s/:@"']+:([^\s/@"']*[^\s/@"'0-9][^\s@"']*)@[\w.-]+`),
		regexp.MustCompile(`://([\w.~-]{20,})@`),
		regexp.MustCompile(`\w:([^\s"':]+)@(?:tcp|unix)\(`),
		regexp.MustCompile(`\bBearer ([\w.~+/=-]{8,})`),
		regexp.MustCompile(`\bBasic ([A-Za-z0-9+/]{6,}[A-Z0-9+/=][A-Za-z0-9+/=]*)`),
		regexp.MustCompile(`\b(?:discord|slack|telegram|gotify|pushover)://([^\s/@"']+)@`),
		regexp.MustCompile(`://[^\s"']+/(?:web)?hooks?/([\w-]{20,})`),
		regexp.MustCompile(`://[^\s"']+[?&](?:auth|key|sig)=([^\s&"']+)`),
		regexp.MustCompile(`/bot(\d+:[\w-]+)`),
		regexp.MustCompile(`\bmc (?:alias set|config host add) \S+ \S+ \S+ ["']?([^\s"';]+)`),
		regexp.MustCompile(`"type"\s*:\s*"password"\s*,\s*"value"\s*:\s*"((?:[^"\\]|\\.)+)"`),
		regexp.MustCompile(`(\{S?SHA\d*\}[A-Za-z0-9+/=]{8,})`),
		regexp.MustCompile(`\b(?:curl|wget)\b[^\n]* (?:-u|--user)[ =]["']?[^\s:]+:([^\s"']+)`),
		regexp.MustCompile(`\b(?:mysql|mariadb)[\w-]* (?:[^\n]* )?-p["']?([^\s"']+)`),
		regexp.MustCompile(`\b(?:redis|valkey)-cli (?:[^\n]* )?-a ["']?([^\s"']+)`),
		regexp.MustCompile(`(?i)\b(?:PASSWORD|IDENTIFIED(?: WITH \w+)? BY)\s+'((?:[^'\n]|'')+)'`),
		regexp.MustCompile(`\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_(?:live|test)_|sk-|hvs\.|AIza|AGE-SECRET-KEY-)[\w-]{16,})`),
		regexp.MustCompile(`\b(eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)`),
		regexp.MustCompile(`(\$(?:2[abxy]|apr1|[156y]|argon2id?)\$[\w./$=,+]{12,})`),
		regexp.MustCompile(`(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)`),
	}

	// In each of these, the first group is a name, and its value follows the match.
	namePatterns = []*regexp.Regexp{
		regexp.MustCompile(`([A-Za-z_][\w.-]*)(?:["']\]?[ \t]*(?:=>|[=:])|[ \t]*(?:=>|=|:(?:[ \t]|\r?(?m:$))))[ \t]*`),
		regexp.MustCompile(`(?:^|\s)--([\w.-]+)[ \t]+`),
		regexp.MustCompile(`(?m)^[ \t]*(requirepass|masterauth|password)[ \t]+`),
		regexp.MustCompile(`define\([ \t]*["'](\w+)["'][ \t]*,[ \t]*`),
		regexp.MustCompile(`\b(?:proxy_set_header|header_up)[ \t]+([\w-]+)[ \t]+`),
		regexp.MustCompile(`<(\w*[Pp]assword|[Ss]ecret|[Tt]oken|\w+Key)>`),
	}

	// reference is a value that only says where the secret is: a variable, a template's action, a call or a structure.
	reference = regexp.MustCompile(`^(\$[\w@*]+$|\$[{(]|\{\{|%\(|[A-Za-z_][\w.]*(\(.*\)|\[["'].*|[(\[])$|[-=>|{\[]+$|\[.*\]$|\{["\w]+:|(Bearer|Basic)( |$))`)

	codeExtensions = strings.Fields(`.cjs .css .go .htm .html .java .js .jsx .lua .map .mjs .php .py .rb .sql .svg .ts .tsx .vue`)
)

// longestValue keeps the search of a file that is one line from being quadratic.
const longestValue = 8 << 10

// Find returns the secrets in a text, in order and without overlap. file is the name of the one that
// holds the text, if any: in a program's source only a literal can be a secret.
func Find(file, text string) []Span {
	var spans []Span
	for _, pattern := range valuePatterns {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, Span{Start: match[2], End: match[3]})
		}
	}
	for _, pattern := range namePatterns {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, named(text, match, slices.Contains(codeExtensions, path.Ext(file)))...)
		}
	}
	return Apart(slices.DeleteFunc(spans, func(s Span) bool {
		return s.Start == s.End || reference.MatchString(text[s.Start:s.End])
	}))
}

func named(text string, match []int, isCode bool) (spans []Span) {
	name := text[match[2]:match[3]]
	before := text[max(0, match[2]-80):match[2]]
	if !namesSecret(name, "") || name == "secrets" {
		return nil
	}
	for _, span := range valuesAt(text, match[1], before, text[match[3]:match[1]], isCode) {
		value := text[span.Start:span.End]
		isFlag := strings.HasSuffix(before, "--") && strings.HasPrefix(value, "-")
		// As in a translation: "password": "Enter your password".
		isSentence := strings.Contains(value, " ") && strings.Contains(strings.ToLower(value), strings.ToLower(name))
		span.Name = name
		if !isFlag && !isSentence && namesSecret(name, value) {
			spans = append(spans, span)
		}
	}
	return spans
}

// Apart sorts spans, and joins those that overlap.
func Apart(spans []Span) (apart []Span) {
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	for _, span := range spans {
		if last := len(apart) - 1; last >= 0 && span.Start < apart[last].End {
			apart[last].End = max(apart[last].End, span.End)
			apart[last].Name = cmp.Or(apart[last].Name, span.Name)
		} else {
			apart = append(apart, span)
		}
	}
	return apart
}
