package yamldoc

import (
	"strings"
	"testing"
)

func TestSetKeepsAllElse(t *testing.T) {
	for name, c := range map[string]struct{ before, after string }{
		"no map":        {"name: p # mine\n", "name: p # mine\nimages:\n  a/b: NEW\n"},
		"no last break": {"name: p", "name: p\nimages:\n  a/b: NEW\n"},
		"null":          {"images: # none\nname: p\n", "images: # none\n  a/b: NEW\nname: p\n"},
		"empty":         {"images: {}\nname: p\n", "images:\n  a/b: NEW\nname: p\n"},
		"others":        {"images:\n    c: d # old\n\n# next\nname: p\n", "images:\n    c: d # old\n    a/b: NEW\n\n# next\nname: p\n"},
		"plain":         {"images:\n  a/b:   old:1   # é\n  c: d\n", "images:\n  a/b:   NEW   # é\n  c: d\n"},
		"quoted":        {"images:\n  'a/b': 'it''s' # x\n", "images:\n  'a/b': NEW # x\n"},
		"no value":      {"images:\n  a/b:\n  c: d\n", "images:\n  a/b: NEW\n  c: d\n"},
		"next line":     {"images:\n  a/b:\n    old\n", "images:\n  a/b:\n    NEW\n"},
		"folded":        {"images:\n  a/b: >-\n    old\n  c: d\n", "images:\n  a/b: NEW\n  c: d\n"},
		"block map":     {"images:\n  a/b: # x\n    build:\n      context: .\n  # y\n  c: d\n", "images:\n  a/b: NEW # x\n  # y\n  c: d\n"},
		"flow map":      {"images: {a/b: {build: {context: '}'}}, c: d}\n", "images: {a/b: NEW, c: d}\n"},
		"in brackets":   {"images: {c: d} # x\n", "images: {c: d,\n  a/b: NEW} # x\n"},
		"alias":         {"x-i: &i old\nimages: {a/b: *i, c: *i}\n", "x-i: &i old\nimages: {a/b: NEW, c: *i}\n"},
		"unused anchor": {"images:\n  a/b: &i old\n", "images:\n  a/b: &i NEW\n"},
		"aliased map":   {"x-i: &i\n  a/b: old\nimages: *i\n", "x-i: &i\n  a/b: NEW\nimages: *i\n"},
		"Windows":       {"\uFEFFimages:\r\n  c: d\r\n", "\uFEFFimages:\r\n  c: d\r\n  a/b: NEW\r\n"},
		"JSON":          {`{"images": {"a/b": "old"}}`, `{"images": {"a/b": "NEW"}}`},
		"JSON, no map":  {"{\n  \"name\": \"p\"\n}\n", "{\n  \"name\": \"p\",\n  \"images\": {\"a/b\": \"NEW\"}\n}\n"},
	} {
		const value = "r.example:5000/app:v2"
		got, err := Set("f", []byte(c.before), []string{"images", "a/b"}, value)
		if want := strings.ReplaceAll(c.after, "NEW", value); err != nil || string(got) != want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, want)
		}
	}
}

func TestSetKeepsAValueText(t *testing.T) {
	for _, value := range []string{"null", "1.10", "a: b", "x #y", "a\nb: c", "*i", "a,b]"} {
		got, err := Set("f", []byte("images: {c: d}\n"), []string{"images", "c"}, value)
		if err != nil || Parse("f", got, new(Faults)).Get("images").Get("c").Text != value {
			t.Errorf("%q: got %q and %v", value, got, err)
		}
	}
}

func TestSetRefusesToChangeWhatSharesAnAnchor(t *testing.T) {
	if got, err := Set("f", []byte("images: {a/b: &i old, c: *i}\n"), []string{"images", "a/b"}, "new"); err == nil {
		t.Errorf("got %q", got)
	}
}
