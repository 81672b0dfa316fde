package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/outfit/outfit/internal/project/spec"
)

// The schemas' file names.
const (
	ProjectFile = "outfit.schema.json"
	ModuleFile  = "module.schema.json"
)

// Files returns both schemas by their names. They are in draft 7, which editors know best. They take
// all that Outfit does, and leave the rules across keys to `outfit check`.
func Files() (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, f := range map[string]*format{ProjectFile: formatOf[spec.Project](), ModuleFile: formatOf[spec.Module]()} {
		data, err := json.MarshalIndent(f.schema(), "", " ")
		if err != nil {
			return nil, fmt.Errorf("writing %s: %w", name, err)
		}
		files[name] = append(data, '\n')
	}
	return files, nil
}

func (f *format) schema() *jsonschema.Schema {
	root := f.blockSchema(f.names[0])
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Definitions = map[string]*jsonschema.Schema{
		"placeholder": {Type: "string", Pattern: `\$\{[a-z]+:`},
		"boolean": {AnyOf: []*jsonschema.Schema{{Type: "boolean"}, {
			Type:    "string",
			Pattern: anyCase("true", "false", "yes", "no", "on", "off"),
		}}},
		"whole": {Types: []string{"integer", "string"}, Minimum: new(0.0), Pattern: `^\+?[0-9]+$`},
	}
	for _, name := range f.names[1:] {
		root.Definitions[name] = f.blockSchema(name)
	}
	return root
}

func (f *format) blockSchema(name string) *jsonschema.Schema {
	s := &jsonschema.Schema{
		Title:                strings.ReplaceAll(meanings()[name], "`", ""),
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		PatternProperties:    map[string]*jsonschema.Schema{"^x-": {}},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, k := range f.blocks[name] {
		value := k.shape.schema(!k.required)
		value.Description = meaningOf(name, k.name)
		s.Properties[k.name] = value
		s.PropertyOrder = append(s.PropertyOrder, k.name)
		if k.required {
			s.Required = append(s.Required, k.name)
		}
	}
	return s
}

func reference(name string) *jsonschema.Schema {
	return &jsonschema.Schema{Ref: "#/definitions/" + name}
}

func (s shape) schema(orNull bool) *jsonschema.Schema {
	forms := s.forms()
	if s.filled && s.kind != text && s.kind != anything {
		forms = append(forms, reference("placeholder"))
	}
	if orNull && len(forms[0].Types) > 0 {
		forms[0].Types = append(forms[0].Types, "null")
	} else if orNull && s.kind != anything {
		forms = append(forms, &jsonschema.Schema{Type: "null"})
	}
	// In draft 7, nothing beside a reference counts.
	if len(forms) == 1 && forms[0].Ref == "" {
		return forms[0]
	}
	return &jsonschema.Schema{AnyOf: forms}
}

func (s shape) forms() (forms []*jsonschema.Schema) {
	switch s.kind {
	case text: // as it was typed, whatever YAML takes it for
		return []*jsonschema.Schema{{Types: []string{"string", "number", "boolean"}}}
	case boolean:
		return []*jsonschema.Schema{reference("boolean")}
	case whole:
		return []*jsonschema.Schema{reference("whole")}
	case word:
		choices := &jsonschema.Schema{}
		for _, w := range s.words {
			choices.Enum = append(choices.Enum, w)
		}
		return []*jsonschema.Schema{choices, {Type: "string", Pattern: anyCase(s.words...)}}
	case list:
		return []*jsonschema.Schema{{Types: []string{"array"}, Items: s.of[0].schema(false)}}
	case table:
		entries := &jsonschema.Schema{Types: []string{"object"}, AdditionalProperties: s.of[0].schema(true)}
		if s.extensible {
			entries.PatternProperties = map[string]*jsonschema.Schema{"^x-": {}}
		}
		return []*jsonschema.Schema{entries}
	case block:
		return []*jsonschema.Schema{reference(s.name)}
	case either:
		for _, form := range s.of {
			forms = append(forms, form.forms()...)
		}
		return forms
	case resource:
		return []*jsonschema.Schema{s.byType()}
	default:
		return []*jsonschema.Schema{{}}
	}
}

// byType lets `type` choose the block, so that an editor offers only that one's keys.
func (s shape) byType() *jsonschema.Schema {
	withType := func(value *jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{
			Type:       "object",
			Required:   []string{"type"},
			Properties: map[string]*jsonschema.Schema{"type": value},
		}
	}
	entry := withType(shape{kind: word, words: s.words, filled: true}.schema(false))
	for i, name := range s.words {
		entry.AllOf = append(entry.AllOf, &jsonschema.Schema{
			If:   withType(&jsonschema.Schema{Pattern: anyCase(name)}),
			Then: reference(s.of[i].name),
		})
	}
	return entry
}

// anyCase matches some words in any letter case, for which JSON Schema's patterns have no flag.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for _, r := range strings.Join(words, "|") {
		if unicode.IsLetter(r) {
			fmt.Fprintf(&pattern, "[%c%c]", r, unicode.ToUpper(r))
		} else {
			pattern.WriteRune(r)
		}
	}
	return "^(" + pattern.String() + ")$"
}
