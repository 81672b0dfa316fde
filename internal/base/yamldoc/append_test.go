package yamldoc

import (
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

var (
	listPath   = []string{"g", "w"}
	newRecords = []Record{{{"id", "A"}}, {{"id", "B"}}}
)

// layouts has files, with «what is added» and ‹what is removed›.
var layouts = map[string]string{
	"no map yet":        "a: 1 # one\nb:\n#  c: 2\n«g:\n  w:\n    - {id: A}\n    - {id: B}\n»",
	"no final newline":  "a: 1«\ng:\n  w:\n    - {id: A}\n    - {id: B}\n»",
	"document markers":  "%YAML 1.2\n---\na: 1\n«g:\n  w:\n    - {id: A}\n    - {id: B}\n»...\n",
	"text at the end":   "«g:\n  w:\n    - {id: A}\n    - {id: B}\n»a: |\n  text",
	"no list yet":       "g:\n    x:\n    - 1\n«    w:\n        - {id: A}\n        - {id: B}\n»\n# on b\nb: 2\n",
	"a null map":        "g: # soon\n«  w:\n    - {id: A}\n    - {id: B}\n»b: 2\n",
	"a null list":       "g:\n  w:‹ ~›\n«    - {id: A}\n    - {id: B}\n»  x: 1\n",
	"a null at the end": "g:\n  w:«\n    - {id: A}\n    - {id: B}\n»",
	"an empty list":     "g:\n  w:‹ []›   # none\n«    - {id: A}\n    - {id: B}\n»",
	"an empty map":      "g:‹ {}›\n«  w:\n    - {id: A}\n    - {id: B}\n»",
	"a block list":      "g:\n  w:\n    # first\n    - id: é\n      # more\n«    - {id: A}\n    - {id: B}\n»\n  # on x\n  x: 1\n",
	"no indentation":    "g:\n w:\n -\n   id: X\n« - {id: A}\n - {id: B}\n»b: 2\n",
	"text like a note":  "g:\n  w:\n  - id: |+\n      # text\n\n«  - {id: A}\n  - {id: B}\n»b: 2\n",
	"a flow map":        "g: {é: it's, x: \"]}\"«,\n  w: [\n    {id: A},\n    {id: B}]»} # }\n",
	"a flow list":       "g:\n  w: [\n     {id: 'X'']'}«,» # ]«\n     {id: A},\n     {id: B}»\n  ]\n",
	"a trailing comma":  "g: {w: [{id: X},«\n  {id: A},\n  {id: B}» ]}\n",
	"a flow null":       "g: {w: ‹null›«[\n  {id: A},\n  {id: B}]», x: 1}\n",
	"an alias":          "x-w: &w\n  - {id: X}\n«  - {id: A}\n  - {id: B}\n»g:\n  w: *w\n",
	"a shared alias":    "b: &w [{id: X}]\ng:\n  w:‹ *w›\n«    - {id: X}\n    - {id: A}\n    - {id: B}\n»",
	"an aliased map":    "x-g: &g\n  x: 1\n«  w:\n    - {id: A}\n    - {id: B}\n»g: *g\n",
	"a merged list":     "x-g: &g\n  w:\n    - {id: X}\n«    - {id: A}\n    - {id: B}\n»g:\n  <<: *g\n",
	"JSON on one line":  `{"a":"\ud83d\ude00","g":{"w":‹[]›« [` + "\n" + `  {"id": "A"},` + "\n" + `  {"id": "B"}]»}}`,
	"JSON with tabs":    "{\n\t\"a\": 1«,\n\t\"g\": {\"w\": [\n\t\t{\"id\": \"A\"},\n\t\t{\"id\": \"B\"}]}»\n}\n",
}

// without removes what is between two marks, and all other marks.
func without(layout, from, to string) string {
	for strings.Contains(layout, from) {
		head, rest, _ := strings.Cut(layout, from)
		_, tail, _ := strings.Cut(rest, to)
		layout = head + tail
	}
	return strings.NewReplacer("«", "", "»", "", "‹", "", "›", "").Replace(layout)
}

func TestAppendingKeepsTheRestOfAFileByteForByte(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for name, layout := range layouts {
		before := without(layout, "«", "»")
		after := without(layout, "‹", "›")
		forms := map[string]func(string) string{
			"plain":  func(text string) string { return text },
			"BOM":    func(text string) string { return "\uFEFF" + text },
			"UTF-16": utf16,
		}
		if strings.Contains(before, "\n") {
			forms["CRLF"] = func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
		}
		for form, save := range forms {
			got, err := Append("f", []byte(save(before)), listPath, newRecords)
			if want := save(after); err != nil || string(got) != want {
				t.Errorf("%s, %s: %v\ngot  %q\nwant %q", name, form, err, got, want)
			}
		}
	}
}

func TestAppendingNeverChangesAnotherKey(t *testing.T) {
	if got, err := Append("f", []byte("g:\n  w: &w [{id: X}]\nb: *w\n"), listPath, newRecords); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestAppendedTextStaysText(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"null", "No", "a: b", "a #b", "x}, {id: y", "'\"\\\n\r\t", " a ", "\u0085\u2028\uFEFF\x7f", "😀", "*a", "1e3"})
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(awkward, rapid.String()).Draw(t, "text")
		for _, before := range []string{"a: 1\n", "g: {a: 1}\n", `{"a": 1}`} {
			got, err := Append("f", []byte(before), listPath, []Record{{{"id", text}}})
			if err != nil || json.Valid(got) != json.Valid([]byte(before)) {
				t.Fatalf("%q: %v", got, err)
			}
			if read := Parse("f", got, new(Faults)).Get("g").Get("w").Items[0].Get("id"); read.Text != text || read.Kind != Text || read.Bare {
				t.Fatalf("%q reads as %+v", got, read)
			}
		}
	})
}

func FuzzAppend(f *testing.F) {
	for _, layout := range layouts {
		f.Add([]byte(without(layout, "«", "»")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := Append("f", data, listPath, newRecords)
		if err == nil && len(Parse("f", got, new(Faults)).Get("g").Get("w").Items) < len(newRecords) {
			t.Errorf("got %q", got)
		}
	})
}
