package yamldoc

import (
	"encoding"
	"reflect"
	"strconv"
	"strings"
)

// Decoder fills typed values from Nodes and keeps going after a fault.
//
// A struct's keys are its fields' json names. The tag doc:"required" makes a key
// mandatory, doc:"blank" lets it be left blank, and a *Node field tagged doc:"source"
// receives the struct's own Node.
// Values already in the target are the defaults.
type Decoder struct {
	Faults *Faults
}

// Decodable is a type with more than one form.
type Decodable interface {
	Decode(d *Decoder, n *Node)
}

// Validator is a struct with rules across its keys, checked once it is filled.
type Validator interface {
	Validate(n *Node, faults *Faults)
}

// Extensible marks the key type of the maps in which, as in structs, a key that starts
// with x- is ignored. In other maps, such as an environment, such a key is data.
type Extensible interface {
	Extensible()
}

// Decode fills into from n.
func Decode[T any](d *Decoder, n *Node, into *T) {
	d.value(n, reflect.ValueOf(into).Elem())
}

// DecodeBehind fills the value that an interface points to.
func DecodeBehind[Interface any](d *Decoder, n *Node, pointer Interface) {
	d.value(n, reflect.ValueOf(pointer).Elem())
}

// DecodeFields fills the struct into from n's keys, bypassing its Decode method.
func DecodeFields[T any](d *Decoder, n *Node, into *T) {
	d.fields(n, reflect.ValueOf(into).Elem())
}

// Expect records a fault unless n has the given shape.
func (d *Decoder) Expect(n *Node, kind Kind) bool {
	if n.Kind != kind {
		d.Faults.Addf(n.At, "expected %s, found %s", kind, n.Kind)
	}
	return n.Kind == kind
}

func (d *Decoder) value(n *Node, v reflect.Value) {
	if v.Type() == reflect.TypeFor[*Node]() {
		v.Set(reflect.ValueOf(n))
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if n.Kind == Unknown {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case Decodable:
		target.Decode(d, n)
	case encoding.TextUnmarshaler:
		if !d.Expect(n, Text) {
			return
		}
		if err := target.UnmarshalText([]byte(n.Text)); err != nil {
			d.Faults.Addf(n.At, "%v", err)
		}
	default:
		d.builtin(n, v)
	}
}

func (d *Decoder) builtin(n *Node, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		d.fields(n, v)
	case reflect.Slice:
		d.list(n, v)
	case reflect.Map:
		d.entries(n, v)
	default:
		if d.Expect(n, Text) {
			d.scalar(n, v)
		}
	}
}

func (d *Decoder) scalar(n *Node, v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(n.Text)
	case reflect.Bool:
		if truth, valid := Boolean(n.Text); valid {
			v.SetBool(truth)
		} else {
			d.Faults.Addf(n.At, "expected true or false, found %q", n.Text)
		}
	case reflect.Int:
		number, err := strconv.ParseInt(n.Text, 10, 32)
		if err != nil || number < 0 {
			d.Faults.Addf(n.At, "expected a whole number, 0 or more, found %q", n.Text)
			return
		}
		v.SetInt(number)
	default:
		panic("yamldoc: no decoding for " + v.Type().String())
	}
}

// Boolean reads a word where a key wants true or false.
func Boolean(text string) (truth, valid bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	default:
		return false, false
	}
}

func (d *Decoder) list(n *Node, v reflect.Value) {
	if !d.Expect(n, List) {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Items), len(n.Items)))
	for i, item := range n.Items {
		d.value(item, v.Index(i))
	}
}

func (d *Decoder) entries(n *Node, v reflect.Value) {
	if !d.Expect(n, Map) {
		return
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Pairs)))
	ignoresExtensions := v.Type().Key().Implements(reflect.TypeFor[Extensible]())
	for _, pair := range n.Pairs {
		if ignoresExtensions && IsExtension(pair.Key) {
			continue
		}
		key := reflect.New(v.Type().Key()).Elem()
		value := reflect.New(v.Type().Elem()).Elem()
		before := len(*d.Faults)
		d.value(&Node{Kind: Text, At: pair.At, Text: pair.Key}, key)
		validKey := len(*d.Faults) == before
		d.value(pair.Value, value)
		if validKey {
			v.SetMapIndex(key, value)
		}
	}
}
