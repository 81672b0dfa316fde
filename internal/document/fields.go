package document

import (
	"reflect"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/words"
)

// ExtensionPrefix starts the keys that Outfit leaves to its users.
const ExtensionPrefix = "x-"

type field struct {
	key      string
	value    reflect.Value
	required bool
}

func (f field) unbuilt() bool { return f.value.Type() == reflect.TypeFor[Unbuilt]() }

func (d *Decoder) fields(n *Node, v reflect.Value) {
	fields := keyedFields(n, v)
	if n.Kind != Null && !d.Expect(n, Map) {
		return
	}
	for _, pair := range n.Pairs {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == pair.Key })
		switch {
		case strings.HasPrefix(pair.Key, ExtensionPrefix):
		case i < 0:
			d.Faults.Addf(pair.At, "unknown key %q%s", pair.Key, suggestKey(pair.Key, fields))
		case fields[i].unbuilt():
			d.Faults.Addf(pair.At, "%q %s", pair.Key, NotYet)
		case pair.Value.Kind != Null:
			d.value(pair.Value, fields[i].value)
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
			fields = append(fields, field{key, v.Field(i), declared.Tag.Get("doc") == "required"})
		}
	}
	return fields
}

func suggestKey(key string, fields []field) string {
	var built, all []string
	for _, f := range fields {
		all = append(all, f.key)
		if !f.unbuilt() {
			built = append(built, f.key)
		}
	}
	if words.Nearest(key, all) != "" {
		return words.Suggest(key, all)
	}
	return words.Suggest(key, built)
}
