// Package schema describes outfit.yaml and module.yaml, as JSON Schemas and as a reference page. The
// keys and their forms come from the types that read the files, and what they mean from keys.txt.
package schema

import (
	"encoding"
	"reflect"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

type kind int

const (
	anything kind = iota
	text
	boolean
	whole
	word
	list
	table
	block
	either
	resource
)

// shape is what a value may look like.
type shape struct {
	kind kind
	// name is a block's, and words are a word's choices.
	name  string
	words []string
	// of has a list's or a table's element, the forms of an either, or the block of each type of resource.
	of []shape
	// extensible is a table in which x- keys are ignored.
	extensible bool
	// filled means that a placeholder may stand for it.
	filled bool
}

type key struct {
	name     string
	required bool
	shape    shape
}

// format is one file's blocks, in the order in which they are met. The first is the file itself.
type format struct {
	names  []string
	blocks map[string][]key
}

var undecoded = []reflect.Type{reflect.TypeFor[*yamldoc.Node](), reflect.TypeFor[[]*yamldoc.Node]()}

// decodedLater has the keys that stay undecoded until their placeholders are filled, with the types that then read them.
var decodedLater = map[reflect.Type][]yamldoc.Key{
	reflect.TypeFor[spec.Image](): slices.Concat(yamldoc.KeysOf(reflect.TypeFor[spec.Variant]()),
		yamldoc.KeysOf(reflect.TypeFor[spec.Recipe]())),
	reflect.TypeFor[spec.Module](): append(yamldoc.KeysOf(reflect.TypeFor[spec.Places]()),
		yamldoc.Key{Name: "listens", Type: reflect.TypeFor[[]spec.Listen]()},
		yamldoc.Key{Name: "install", Type: reflect.TypeFor[[]spec.Resource]()},
		yamldoc.Key{Name: "phases", Type: reflect.TypeFor[[]spec.PhaseStep]()},
		yamldoc.Key{Name: "readiness_probe", Type: reflect.TypeFor[spec.Probe]()},
		yamldoc.Key{Name: "health_checks", Type: reflect.TypeFor[[]spec.Probe]()},
		yamldoc.Key{Name: "backup", Type: reflect.TypeFor[spec.Backup]()},
		yamldoc.Key{Name: "settings", Type: reflect.TypeFor[map[string]*yamldoc.Node]()}),
	reflect.TypeFor[spec.Record](): {{Name: "serves", Type: reflect.TypeFor[map[string]*yamldoc.Node]()}},
}

func formatOf[File spec.Project | spec.Module]() *format {
	f := &format{blocks: map[string][]key{}}
	f.blockOf(reflect.TypeFor[File](), false)
	return f
}

func (f *format) shapeOf(t reflect.Type, filled bool) shape {
	if t == undecoded[0] {
		return shape{}
	} else if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	s := f.formsOf(t, filled)
	s.filled = filled
	return s
}

// formsOf covers the types that read more than one form, which reflection can't tell.
func (f *format) formsOf(t reflect.Type, filled bool) shape {
	one := shape{kind: text}
	oneOf := func(forms ...shape) shape { return shape{kind: either, of: forms} }
	texts := shape{kind: list, of: []shape{one}}
	switch value := reflect.New(t).Interface().(type) {
	case *spec.Resource:
		s := shape{kind: resource, words: spec.ResourceType("").Words()}
		for _, name := range s.words {
			s.of = append(s.of, f.blockOf(reflect.TypeOf(spec.ResourceType(name).New()).Elem(), filled))
		}
		return s
	case *spec.Command, *spec.Arguments:
		return oneOf(one, texts)
	case *spec.Image, *spec.Build, *spec.ModuleUse, *spec.Private, *spec.OwnSecret, *spec.Access:
		return oneOf(one, f.blockOf(t, filled))
	case *spec.Repository, *spec.Record, *spec.OCISource, *spec.GiteaSource, *spec.HTTPSource:
		return f.blockOf(t, filled)
	case *spec.Backup:
		return oneOf(shape{kind: boolean}, f.blockOf(t, filled))
	case *spec.From:
		return oneOf(f.formsOf(reflect.TypeFor[spec.Reach](), filled), texts)
	case *spec.Hosts:
		return oneOf(texts, shape{kind: table, of: []shape{one}})
	case *spec.Template:
		return oneOf(shape{kind: boolean}, shape{kind: word, words: []string{"go"}})
	case *spec.Provider, *spec.Constraint, *spec.Use, *spec.Admin:
		return one
	case yamldoc.Decodable:
		panic("schema: the forms of " + t.String() + " are unknown")
	case interface{ Words() []string }:
		return shape{kind: word, words: value.Words()}
	case encoding.TextUnmarshaler:
		return one
	default:
		return f.builtinOf(t, filled)
	}
}

func (f *format) builtinOf(t reflect.Type, filled bool) shape {
	switch t.Kind() {
	case reflect.Struct:
		return f.blockOf(t, filled)
	case reflect.Slice:
		return shape{kind: list, of: []shape{f.shapeOf(t.Elem(), filled)}}
	case reflect.Map:
		return shape{
			kind:       table,
			of:         []shape{f.shapeOf(t.Elem(), filled)},
			extensible: t.Key().Implements(reflect.TypeFor[yamldoc.Extensible]()),
		}
	case reflect.Bool:
		return shape{kind: boolean}
	case reflect.Int:
		return shape{kind: whole}
	default:
		return shape{kind: text}
	}
}

func (f *format) blockOf(t reflect.Type, filled bool) shape {
	if name := t.Name(); !slices.Contains(f.names, name) {
		f.names = append(f.names, name)
		for _, k := range yamldoc.KeysOf(t) {
			at := slices.IndexFunc(decodedLater[t], func(later yamldoc.Key) bool { return later.Name == k.Name })
			if at >= 0 {
				k.Type = decodedLater[t][at].Type
			} else if slices.Contains(undecoded, k.Type) {
				panic("schema: nothing says what reads " + name + "." + k.Name)
			}
			s := f.shapeOf(k.Type, filled || at >= 0)
			f.blocks[name] = append(f.blocks[name], key{k.Name, k.Required, s})
		}
	}
	return shape{kind: block, name: t.Name()}
}
