package yamldoc

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	// plainText is safe without quotes in any YAML context, unless it is a keyword.
	plainText = regexp.MustCompile(`^([A-Za-z/]([A-Za-z0-9 ./_+-]*[A-Za-z0-9./_+-])?|\d{4}-\d\d-\d\d)$`)
	// plainReference is safe without quotes in most places.
	plainReference = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9./_:@+-]*[A-Za-z0-9]$`)
	keyword        = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// String returns the record as YAML on one line.
func (r Record) String() string { return r.format(plainOrQuoted) }

func (r Record) format(scalar func(string) string) string {
	var fields []string
	for _, field := range r {
		fields = append(fields, scalar(field.Key)+": "+scalar(field.Value))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func plainOrQuoted(text string) string {
	if plainText.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return quoted(text)
}

// quoted uses only the escapes that YAML and JSON share.
func quoted(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case r <= 0xFFFF && !unicode.IsPrint(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// blockLines writes records as a block list, under the keys that are left of a path.
func (e *editor) blockLines(indent string, path []string, records []Record) string {
	var out strings.Builder
	for i, key := range path {
		if i == len(path)-1 && e.value != "" {
			out.WriteString(indent + key + ": " + e.value + e.newline)
			break
		}
		out.WriteString(indent + key + ":" + e.newline)
		indent += e.step
	}
	for _, record := range records {
		out.WriteString(indent + "- " + record.String() + e.newline)
	}
	return out.String()
}

// flowValue writes records as a flow list, under the keys that are left of a path. It starts on a line
// with that indentation.
func (e *editor) flowValue(indent string, path []string, records []Record) string {
	if len(path) > 0 {
		return "{" + e.flowEntries(indent, path, records) + "}"
	}
	if e.value != "" {
		return e.value
	}
	inner := indent + e.step
	return "[" + e.newline + inner + e.flowEntries(inner, nil, records) + "]"
}

// flowEntries is flowValue without the outermost brackets.
func (e *editor) flowEntries(indent string, path []string, records []Record) string {
	if len(path) > 0 {
		return e.scalar(path[0]) + ": " + e.flowValue(indent, path[1:], records)
	}
	var entries []string
	for _, record := range records {
		entries = append(entries, record.format(e.scalar))
	}
	return strings.Join(entries, ","+e.newline+indent)
}
