package yamldoc

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

var (
	versionDirective = regexp.MustCompile(`\A((?:[ \t]*(?:#.*)?\r?\n)*%YAML +1\.)2`)
	jsonEscape       = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)
)

// UTF8 returns text that was saved as UTF-8 or UTF-16, with or without a
// byte-order mark, as plain UTF-8. Other bytes come back unchanged.
func UTF8(data []byte) []byte {
	order := unicode.LittleEndian
	switch {
	case len(data) < 2 || len(data)%2 != 0:
		return trimMarks(data)
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		order = unicode.BigEndian
	default:
		return trimMarks(data)
	}
	decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
	if err != nil {
		return data
	}
	return trimMarks(decoded)
}

func trimMarks(data []byte) []byte { return bytes.TrimLeft(data, "\uFEFF") }

// withinParsersReach respells two valid things that the YAML parser refuses: the
// directive for version 1.2, and JSON's way to escape a character such as an emoji.
func withinParsersReach(data []byte) []byte {
	data = versionDirective.ReplaceAll(data, []byte("${1}1"))
	if !bytes.Contains(data, []byte(`\u`)) || !json.Valid(data) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var character string
		if escape[1] != 'u' || json.Unmarshal(slices.Concat([]byte(`"`), escape, []byte(`"`)), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// firstInvalid finds the first byte that is not UTF-8 text, which the YAML
// parser would report with no position.
func firstInvalid(file string, data []byte) (Position, bool) {
	at := Start(file)
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 || r < ' ' && r != '\n' && r != '\r' && r != '\t' {
			return at, true
		}
		at.Column++
		if r == '\n' {
			at.Line, at.Column = at.Line+1, 1
		}
		data = data[size:]
	}
	return at, false
}
