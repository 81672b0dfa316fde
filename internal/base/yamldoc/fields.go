package yamldoc

import (
	"encoding"
	"reflect"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
)

// IsExtension reports whether a key is one that Outfit leaves to its users.
func IsExtension(key string) bool { return strings.HasPrefix(key, "x-") }

type field struct {
	key      string
	value    reflect.Value
	required bool
	// mayBeBlank is for a key whose value decides nothing.
	mayBeBlank bool
}

// takesOneValue reports whether leaving the field blank can only be a mistake. A blank list
// or map is simply empty.
func (f field) takesOneValue() bool {
	t := f.value.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	isText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	return isText || !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice}, t.Kind())
}

func (d *Decoder) fields(n *Node, v reflect.Value) {
	fields := keyedFields(n, v)
	if n.Kind != Null && !d.Expect(n, Map) {
		return
	}
	for _, pair := range n.Pairs {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == pair.Key })
		switch {
		case IsExtension(pair.Key):
		case i < 0:
			d.Faults.Addf(pair.At, "unknown key %q%s", pair.Key, suggestKey(pair.Key, fields))
		case pair.Value.Kind != Null:
			d.value(pair.Value, fields[i].value)
		case fields[i].takesOneValue() && !fields[i].required && !fields[i].mayBeBlank && !strings.EqualFold(pair.Value.Text, "null"):
			// A blank root, user or mode would quietly mean the whole machine, root or 0644.
			d.Faults.Addf(pair.At, "%q has no value; give it one (in quotes, if it is ~) or remove the key", pair.Key)
		}
	}
	for _, f := range fields {
		if f.required && !n.Has(f.key) {
			d.Faults.Addf(n.Where(f.key), "%q is required", f.key)
		}
	}
	if validator, ok := v.Addr().Interface().(Validator); ok {
		validator.Validate(n, d.Faults)
	}
}

// Key describes a key that a struct accepts.
type Key struct {
	Name     string
	Type     reflect.Type
	Required bool
}

// KeysOf returns a struct's keys, as decoding sees them.
func KeysOf(structure reflect.Type) (keys []Key) {
	for _, f := range keyedFields(nil, reflect.New(structure).Elem()) {
		keys = append(keys, Key{f.key, f.value.Type(), f.required})
	}
	return keys
}

// keyedFields lists the fields that keys fill, those of embedded structs included,
// and points the source field at n.
func keyedFields(n *Node, v reflect.Value) []field {
	var fields []field
	for i := range v.NumField() {
		declared := v.Type().Field(i)
		key, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		switch {
		case declared.Tag.Get("doc") == "source":
			v.Field(i).Set(reflect.ValueOf(n))
		case declared.Anonymous:
			fields = append(fields, keyedFields(n, v.Field(i))...)
		case key != "" && key != "-":
			fields = append(fields, field{
				key:        key,
				value:      v.Field(i),
				required:   declared.Tag.Get("doc") == "required",
				mayBeBlank: declared.Tag.Get("doc") == "blank",
			})
		}
	}
	return fields
}

func suggestKey(key string, fields []field) string {
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return text.Suggest(key, keys)
}
