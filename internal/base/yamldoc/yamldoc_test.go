package yamldoc

import (
	"fmt"
	"strings"
	"testing"
)

// flat writes a tree on one line.
func flat(n *Node) string {
	var parts []string
	for _, item := range n.Items {
		parts = append(parts, flat(item))
	}
	for _, pair := range n.Pairs {
		parts = append(parts, pair.Key+":"+flat(pair.Value))
	}
	return map[Kind]string{Null: "null", Text: fmt.Sprintf("%q", n.Text), List: "[" + strings.Join(parts, " ") + "]", Map: "{" + strings.Join(parts, " ") + "}"}[n.Kind]
}

var readable = map[string]struct{ text, want string }{
	"typed text is kept":       {"[1.10, no, 0644, 1e3, 2027-03-01, ~, '']", `["1.10" "no" "0644" "1e3" "2027-03-01" null ""]`},
	"own keys win over merged": {"{x: &x {a: 1, b: 1}, y: {a: 2, <<: *x}}", `{x:{a:"1" b:"1"} y:{a:"2" b:"1"}}`},
	"the first merged wins":    {"{<<: [{a: 1}, {a: 2, b: 2}]}", `{a:"1" b:"2"}`},
	"a quoted << is a key":     {`{"<<": 1}`, `{<<:"1"}`},
	"empty documents":          {"---\n# nothing\n---\na: 1\n---\n", `{a:"1"}`},
	"nothing at all":           {"# only a comment\n", "null"},
	"a directive":              {"%YAML 1.2\n---\na: 1", `{a:"1"}`},
	"CRLF in a block":          {"a: |\r\n  x\r\n  y\r\n", `{a:"x\ny\n"}`},
	"CR alone":                 {"a: 1\rb: 2\r", `{a:"1" b:"2"}`},
	"UTF-16LE":                 {"\xff\xfea\x00:\x00 \x00\xe9\x00", `{a:"é"}`},
	"UTF-16BE":                 {"\xfe\xff\x00a\x00:\x00 \x00\xe9", `{a:"é"}`},
	"two marks":                {"\uFEFF\uFEFFa: 1", `{a:"1"}`},
	"JSON's escapes":           {"{\n\t\"a\":\"\\/\\ud83d\\ude00\"\n}", `{a:"/😀"}`},
	"100 levels":               {strings.Repeat("[", 100) + strings.Repeat("]", 100), strings.Repeat("[", 100) + strings.Repeat("]", 100)},
}

func TestFilesAreReadAsTheyWereMeant(t *testing.T) {
	for name, c := range readable {
		var faults Faults
		if n := Parse("f", []byte(c.text), &faults); faults != nil {
			t.Errorf("%s: %v", name, faults.Err())
		} else if flat(n) != c.want {
			t.Errorf("%s: got %s, want %s", name, flat(n), c.want)
		}
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

var refused = map[string]struct{ text, want string }{
	"a repeated key":          {"a: 1\nb: 2\n'a': 3", `f:3:1: the key "a" is repeated; it first appears on line 1`},
	"a repeated JSON key":     {`{"a": 1, "a": 2}`, `f:1:10: the key "a" is repeated`},
	"two documents":           {"a: 1\n---\nb: 2", "f:3:1: a second YAML document"},
	"an alias bomb":           {aliasBomb(), "limit of 1,000,000 values"},
	"an alias in itself":      {"a: &a [*a]", "f:1:8: the alias *a is inside"},
	"101 levels":              {strings.Repeat("[", 101) + strings.Repeat("]", 101), "limit of 100 levels"},
	"depth by alias":          {"- &a " + strings.Repeat("[", 60) + strings.Repeat("]", 60) + "\n- " + strings.Repeat("[", 60) + "*a" + strings.Repeat("]", 60), "limit of 100 levels"},
	"UTF-16LE with no mark":   {"a\x00:\x00 \x00\xe9\x00", "f:1:1: this looks like UTF-16 with no byte-order mark"},
	"UTF-16BE with no mark":   {"\x00a\x00:\x00 \x001", "f:1:1: this looks like UTF-16 with no byte-order mark"},
	"Latin-1 after a mark":    {"\uFEFFa: caf\xe9 x", "f:1:7: this is not text"},
	"Latin-1":                 {"a: 1\nb: caf\xe9 x", "f:2:7: this is not text"},
	"a merge conflict":        {"{\n<<<<<<< HEAD\n}", "f:2:1: a merge left a conflict"},
	"a no-break space":        {"a: 1\nb:\u00a0x\nc: 2", "no-break space"},
	"a Markdown fence":        {"```yaml\na: 1\n```", "Markdown"},
	"a tab":                   {"a:\n\tb: 1", "indent with spaces"},
	"an unquoted placeholder": {"a: [echo, ${setting:x}]", "needs quotes"},
	"an unquoted constraint":  {"a: {b: >=1.2}", "needs quotes"},
	"an unquoted star":        {"a: *\n", "needs quotes"},
	"a tag":                   {"a: !secret x", "f:1:4: a YAML tag is not supported"},
	"a command after !":       {"a: ! grep x", `quote a value that starts with "!"`},
	"merging text":            {"{<<: x}", "<< merges a map"},
	"a list as a key":         {"{[a]: x}", "a key must be a single value"},
}

func TestBadFilesAreRefusedWithTheirPlace(t *testing.T) {
	for name, c := range refused {
		var faults Faults
		Parse("f", []byte(c.text), &faults)
		if err := faults.Err(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestTheSizeLimitIsExact(t *testing.T) {
	for size, wantFaults := range map[int]int{MaxBytes: 0, MaxBytes + 1: 1} {
		var faults Faults
		Parse("f", []byte(strings.Repeat("#", size)), &faults)
		if len(faults) != wantFaults {
			t.Errorf("%d bytes: %v", size, faults)
		}
	}
}

func TestDecodingKeepsDefaultsAndReportsEveryFault(t *testing.T) {
	type target struct {
		Name  string          `json:"name" doc:"required"`
		Count int             `json:"count"`
		Kept  int             `json:"kept"`
		Flags map[string]bool `json:"flags"`
		Words []string        `json:"words"`
	}
	var faults Faults
	got := target{Kept: 7}
	Decode(&Decoder{&faults}, Parse("f", []byte("cuont: 1\ncount: -1\nkept: null\nflags: {x-a: ON, b: 2}\nwords: [[]]\nx-mine: 1"), &faults), &got)
	want := `f:1:1: "name" is required
f:1:1: unknown key "cuont"; did you mean "count"?
f:2:8: expected a whole number, 0 or more, found "-1"
f:4:21: expected true or false, found "2"
f:5:9: expected a single value, found a list`
	if faults.Err().Error() != want || got.Kept != 7 || !got.Flags["x-a"] {
		t.Errorf("got %+v and\n%v", got, faults.Err())
	}
}

func TestABlankValueIsNotTakenForTheDefault(t *testing.T) {
	var faults Faults
	var got struct {
		Root  string   `json:"root"`
		Home  *string  `json:"home"`
		Notes string   `json:"notes" doc:"blank"`
		List  []string `json:"list"`
	}
	Decode(&Decoder{&faults}, Parse("f", []byte("root:\nhome: ~\nnotes:\nlist:"), &faults), &got)
	if len(faults) != 2 || !strings.HasPrefix(faults[0].Message, `"root" has no value`) || faults[1].Line != 2 {
		t.Errorf("got %v", faults)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range readable {
		f.Add(c.text)
	}
	for _, c := range refused {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var faults Faults
		tree := Parse("f", []byte(text), &faults)
		if tree == nil && len(faults) == 0 {
			t.Error("no tree and no fault")
		} else if len(faults) == 0 {
			if again := Parse("f", []byte(tree.Flow()), &faults); len(faults) > 0 || flat(again) != flat(tree) || again.Flow() != tree.Flow() {
				t.Errorf("%s doesn't read back the same: %v", tree.Flow(), faults.Err())
			}
		}
		for _, fault := range faults {
			if fault.Line < 1 || fault.Column < 1 {
				t.Errorf("%v has no position", fault)
			}
		}
	})
}
