// Package redact takes secrets out of output: whole, in their parts, and as programs commonly encode them.
package redact

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/secret/detect"
)

const (
	// Mark stands where a secret was.
	Mark = "[secret]"
	// shortest keeps a secret of a letter or two from garbling every message.
	shortest = 4
	// shortestFileLine is higher, since most lines of a private file are no secret.
	shortestFileLine = 8
	// longestEncoded leaves out what nobody would put in a URL or a header.
	longestEncoded = 8 << 10
)

var (
	// In each pattern, the groups are values inside a line.
	valuePatterns = []*regexp.Regexp{
		// KEY=VALUE and KEY: VALUE, with and without a comment.
		regexp.MustCompile(`^(?:export\s+|-\s+)?[\w.-]+\s*(?:=|:\s)\s*(.+)$`),
		regexp.MustCompile(`^(?:export\s+|-\s+)?[\w.-]+\s*(?:=|:\s)\s*(.+?)\s+#`),
		// Several on a line, as in a connection string or in JSON.
		regexp.MustCompile(`\w=([^\s;&,"']+)`),
		regexp.MustCompile(`[=:]\s*("(?:[^"\\]|\\.)*"|'[^']*')`),
		// The password of a URL, and of USER:PASSWORD.
		regexp.MustCompile(`://[^\s/:@]*:(\S+)@`),
		regexp.MustCompile(`^[\w.@-]+:([^\s/]\S*)$`),
	}
	// commonWords would show by their absence what they are.
	commonWords = []string{"true", "false", "null", "none"}
)

// PartsOf returns what must not be shown of a secret: each line, since output is indented and cut to its
// last lines, and each value in a line, since a program that reads KEY=VALUE prints the value alone.
func PartsOf(secret string) []string {
	parts := []string{strings.TrimSpace(secret)}
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		parts = append(parts, line)
		for _, pattern := range valuePatterns {
			for _, match := range pattern.FindAllStringSubmatch(line, -1) {
				parts = append(parts, readings(match[1])...)
			}
		}
	}
	return distinct(parts, shortest)
}

// PartsOfFile is PartsOf for a private file, of whose values it takes only those that look like secrets.
func PartsOfFile(name, content string) []string {
	var lines, values []string
	for line := range strings.Lines(content) {
		lines = append(lines, strings.TrimSpace(line))
	}
	for _, span := range detect.Find(name, content) {
		values = append(values, readings(content[span.Start:span.End])...)
	}
	return distinct(append(distinct(lines, shortestFileLine), values...), shortest)
}

// readings returns a value as it is written, and as a program has it once it is unquoted.
func readings(written string) []string {
	values := []string{strings.Trim(written, `"'`)}
	if unquoted, err := strconv.Unquote(written); err == nil {
		values = append(values, strings.Split(unquoted, "\n")...)
	}
	if unescaped, err := url.PathUnescape(values[0]); err == nil {
		values = append(values, unescaped)
	}
	return slices.DeleteFunc(values, func(value string) bool { return slices.Contains(commonWords, strings.ToLower(value)) })
}

func distinct(parts []string, least int) []string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < least })
	slices.Sort(parts)
	return slices.Compact(parts)
}

// New returns what replaces each part with Mark.
func New(parts []string) *strings.Replacer {
	var forms []string
	for _, part := range parts {
		forms = append(forms, strings.ToValidUTF8(part, "?"))
		if len(part) <= longestEncoded {
			forms = append(forms, encodings(part)...)
		}
	}
	forms = distinct(forms, shortest)
	// The longest go first, since one may be the start of another.
	slices.SortStableFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, Mark)
	}
	return strings.NewReplacer(pairs...)
}

func encodings(part string) []string {
	query := url.QueryEscape(part)
	plainJSON := inJSON(part, false)
	return append(withinBase64(part),
		query,
		strings.ReplaceAll(query, "+", "%20"),
		url.PathEscape(part),
		url.User(part).String(),
		plainJSON,
		strings.ReplaceAll(plainJSON, "/", `\/`),
		inJSON(part, true),
		base64.RawStdEncoding.EncodeToString([]byte(part)),
		base64.RawStdEncoding.EncodeToString([]byte(part+"\n")),
	)
}

// withinBase64 returns what a part decides of a longer text's base64, such as that of USER:PASSWORD, wherever it starts in that.
func withinBase64(part string) (forms []string) {
	const shortestWithin, bitsPerLetter = 8, 6
	if len(part) < shortestWithin {
		return nil
	}
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", offset) + part))
		first := (offset*8 + bitsPerLetter - 1) / bitsPerLetter
		forms = append(forms, encoded[first:(offset+len(part))*8/bitsPerLetter])
	}
	return forms
}

// inJSON returns a text as it stands between the quotes.
func inJSON(text string, escapeHTML bool) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // any text can be encoded
	return strings.TrimSuffix(strings.TrimPrefix(out.String(), `"`), "\"\n")
}
