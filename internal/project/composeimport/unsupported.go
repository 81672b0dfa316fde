package composeimport

import (
	"encoding"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outfit/outfit/internal/project/placeholder"
)

const (
	notTranslated = "not translated"
	holdsSecret   = "left out, since it seems to hold a secret; give the program that in a file or a variable instead"
)

// noteUnsupported lists each key that is set and isn't among the handled ones, so that one
// which a later Compose adds is never lost in silence.
func (t *translation) noteUnsupported(key string, value any, handled ...string) {
	var keys map[string]json.RawMessage
	data, err := json.Marshal(value)
	if err != nil || json.Unmarshal(data, &keys) != nil {
		t.note(key, "some of its keys may not have been translated")
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(handled, name) && !slices.Contains([]string{"null", "{}", `""`}, string(keys[name])) {
			t.note(key+"."+name, notTranslated)
		}
	}
}

// plain returns text as a module writes it. It is empty, with a note, if the text holds a secret, or if
// form refuses it. form may be nil.
func (t *translation) plain(key, text string, form encoding.TextUnmarshaler) string {
	switch {
	case text == "":
	case len(t.secrets.spans("", text)) > 0:
		t.note(key, holdsSecret)
	case !isText(text):
		t.note(key, "left out, since it isn't text")
	case form != nil && form.UnmarshalText([]byte(text)) != nil:
		t.note(key, "left out: %v", form.UnmarshalText([]byte(text)))
	default:
		return placeholder.Escape(text)
	}
	return ""
}

func (t *translation) plainList(key string, texts []string, form encoding.TextUnmarshaler) (kept []string) {
	for _, text := range texts {
		text = t.plain(key, text, form)
		if text != "" {
			kept = append(kept, text)
		}
	}
	return kept
}

func isText(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }
