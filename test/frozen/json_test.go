package frozen

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// flatten returns each value of a document by its path, with {} for an object and [LENGTH] for a list. place names
// an element of a list.
func flatten(document string, place func(int) string) map[string]string {
	values := map[string]string{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		switch value[0] {
		case '{':
			values[path] = "{}"
			for key, member := range decode[map[string]json.RawMessage](string(value)) {
				walk(path+"."+key, member)
			}
		case '[':
			elements := decode[[]json.RawMessage](string(value))
			values[path] = "[" + strconv.Itoa(len(elements)) + "]"
			for i, element := range elements {
				walk(path+"["+place(i)+"]", element)
			}
		default:
			// One element's null says nothing of the key's type.
			if string(value) != "null" || values[path] == "" {
				values[path] = string(value)
			}
		}
	}
	walk("", decode[json.RawMessage](document))
	return values
}

func decode[T any](document string) (value T) {
	imagetest.Check(json.Unmarshal([]byte(document), &value))
	return value
}

func encode[T any](value T) string {
	return string(imagetest.Must(json.MarshalIndent(value, "", " "))) + "\n"
}

func typeOf(value string) string {
	switch value[0] {
	case '{':
		return "an object"
	case '[':
		return "a list"
	case '"':
		return "a string"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	default:
		return "a number"
	}
}

// keepsKeys checks that a document has each key of a frozen one, in any element of a list, and with its type.
func (s *site) keepsKeys(frozen, document string) {
	s.t.Helper()
	anywhere := func(int) string { return "" }
	got := flatten(document, anywhere)
	for path, want := range flatten(s.read(frozen), anywhere) {
		if got[path] == "" {
			s.t.Errorf("%s: %s is gone", frozen, path)
		} else if want != "null" && typeOf(got[path]) != typeOf(want) {
			s.t.Errorf("%s: %s is %s, and was %s", frozen, path, typeOf(got[path]), typeOf(want))
		}
	}
}

// keepsValues checks that a document has each value of a frozen one, in its place.
func (s *site) keepsValues(frozen, document string) {
	s.t.Helper()
	got := flatten(document, strconv.Itoa)
	for path, want := range flatten(s.read(frozen), strconv.Itoa) {
		if got[path] != want {
			s.t.Errorf("%s: %s is %#q, and was %#q", frozen, path, got[path], want)
		}
	}
}

// same checks that a document agrees with a frozen one in all that T holds.
func same[T any](s *site, frozen, document string) {
	s.t.Helper()
	if diff := cmp.Diff(decode[T](s.read(frozen)), decode[T](document)); diff != "" {
		s.t.Errorf("%s differs:\n%s", frozen, diff)
	}
}

// exactly is a resource that is compared whole, whatever its layout. The list of what a filter guards is left out, as it is of the fingerprint.
type exactly map[string]string

func (e *exactly) UnmarshalJSON(document []byte) error {
	*e = flatten(string(document), strconv.Itoa)
	maps.DeleteFunc(*e, func(path, _ string) bool { return strings.HasPrefix(path, ".guarded_") })
	return nil
}
