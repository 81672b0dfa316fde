package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

var (
	versionDirective = regexp.MustCompile(`\A((?:[ \t]*(?:#.*)?\r?\n)*%YAML +1\.)2`)
	jsonEscape       = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)
)

// ErrUnmarkedUTF16 is the error for text that UTF8 can't decode, because no byte-order mark names its encoding.
var ErrUnmarkedUTF16 = errors.New("this looks like UTF-16 with no byte-order mark; save the file as UTF-8")

// UTF8 decodes text by its byte-order mark, and drops the mark. Text with no mark comes back unchanged.
func UTF8(data []byte) []byte {
	// UTF-8 isn't decoded, which would hide invalid bytes behind replacement characters.
	if bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || bytes.HasPrefix(data, []byte{0xFE, 0xFF}) {
		// The mark overrides the byte order. The decoder replaces what is invalid, and so never fails.
		data, _ = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
	}
	return bytes.TrimLeft(data, "\uFEFF")
}

// CheckEncoding returns ErrUnmarkedUTF16 if data starts with an ASCII character in UTF-16, and so with no mark.
func CheckEncoding(data []byte) error {
	if len(data) >= 2 && (data[0] == 0) != (data[1] == 0) {
		return ErrUnmarkedUTF16
	}
	return nil
}

// UnmarshalJSON is json.Unmarshal for a file that an editor may have saved with a byte-order mark.
func UnmarshalJSON[T any](data []byte, into *T) error {
	data = UTF8(data)
	if err := CheckEncoding(data); err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// adaptForParser respells two valid things that the YAML parser refuses: the
// directive for version 1.2, and JSON's way to escape a character such as an emoji.
func adaptForParser(data []byte) []byte {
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
			at.Line++
			at.Column = 1
		}
		data = data[size:]
	}
	return at, false
}
