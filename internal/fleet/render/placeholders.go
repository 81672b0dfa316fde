package render

import (
	"errors"
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/spec"
)

// value returns what a placeholder at some position stands for.
func (f *filler) value(ref placeholder.Ref, at yamldoc.Position) (*yamldoc.Node, error) {
	switch ref.Kind {
	case "setting":
		return f.setting(ref)
	case "node", "module":
		text, err := f.fact(ref)
		return textAt(text, at), err
	case "port", "bound":
		if !f.assigned {
			return nil, fmt.Errorf("%s isn't known yet when ports are assigned, so it can't be filled here", ref)
		} else if ref.Kind == "port" {
			return f.port(ref, at)
		}
		return f.bound(ref, at)
	case "secret":
		marked, err := f.markSecret(ref)
		return textAt(marked, at), err
	case "matrix", "platform", "env":
		return nil, fmt.Errorf("%s can't be filled in a module's resources", ref)
	default:
		return nil, f.unlessPrivate(fmt.Errorf("unknown placeholder %s (write $%s for the literal text)%s", ref, ref,
			text.Suggest(ref.Kind, []string{"setting", "node", "module", "port", "bound", "secret"})))
	}
}

func textAt(text string, at yamldoc.Position) *yamldoc.Node {
	return &yamldoc.Node{Kind: yamldoc.Text, At: at, Text: text}
}

// text is value, for a placeholder that is part of a text.
func (f *filler) text(ref placeholder.Ref, at yamldoc.Position) (string, error) {
	value, err := f.value(ref, at)
	switch {
	case err != nil:
		return "", err
	case value.Kind == yamldoc.Unknown:
		return "", errReported
	case value.Kind != yamldoc.Text:
		return "", fmt.Errorf("%s is %s (%s), so it can't be part of a text", ref, value.Kind, value.At)
	default:
		return value.Text, nil
	}
}

// setting returns a setting's value with the placeholders in it filled.
func (f *filler) setting(ref placeholder.Ref) (*yamldoc.Node, error) {
	if f.inSetting {
		return nil, fmt.Errorf("%s is in a setting's value, which can't hold another setting", ref)
	}
	value, err := f.settings.get(ref.Name)
	if err != nil {
		return nil, err
	}
	return f.fillSetting(value), nil
}

func (f *filler) fillSetting(value *yamldoc.Node) *yamldoc.Node {
	f.inSetting = true
	defer func() { f.inSetting = false }()
	return f.fillPlain(value)
}

func (f *filler) fact(ref placeholder.Ref) (string, error) {
	switch ref.Kind + ":" + ref.Name {
	case "node:name":
		return string(f.Node), nil
	case "node:root":
		return f.machine.Root, nil
	case "node:address":
		if f.machine.Host == "" {
			return "", fmt.Errorf("ssh doesn't tell the address of node %s; give it an address", f.Node)
		}
		return f.machine.Host, nil
	case "module:name":
		return string(f.Module), nil
	}
	known := map[string][]string{"node": {"name", "address", "root"}, "module": {"name"}}
	return "", fmt.Errorf("unknown placeholder %s%s", ref, text.Suggest(ref.Name, known[ref.Kind]))
}

func (f *filler) bound(ref placeholder.Ref, at yamldoc.Position) (*yamldoc.Node, error) {
	provision, key, _ := strings.Cut(ref.Name, ":")
	b, err := f.binding(spec.Name(provision))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	facts := f.fleet.facts(b, f.faults)
	value, rest := facts, key
	for value != nil && value.Get(rest) == nil {
		var step string
		step, rest, _ = strings.Cut(rest, ".")
		value = value.Get(step)
	}
	if !value.Has(rest) {
		hint := text.Suggest(key, facts.Keys())
		if key == "port" && b.provider != nil {
			hint = "; it is filled in only for a provider with exactly one listen, and others write it under serves"
		}
		return nil, fmt.Errorf("node %s: %s can't be filled for %s, because %s doesn't serve %q%s", f.Node, ref, f.Module, b.Provider, key, hint)
	}
	found := *value.Get(rest)
	found.At = at
	return &found, nil
}

// binding returns the answer to one of the module's requirements.
func (f *filler) binding(provision spec.Name) (*binding, error) {
	if b := f.bindings[provision]; b != nil {
		f.provisionsRead = append(f.provisionsRead, provision)
		return b, nil
	}
	var asked []string
	for i, name := range f.module.Asks() {
		asked = append(asked, string(name))
		if name != provision {
			continue
		}
		if i < len(f.module.Requires) || f.fleet.Placement.Partial {
			return nil, errReported
		}
		return nil, fmt.Errorf("node %s: nothing answers %s's optional %s; add a provider, or use it in a Go template, under {{with .bound.%[3]s}}", f.Node, f.Module, name)
	}
	return nil, errors.New("the module asks for no such provision" + text.Suggest(string(provision), asked))
}
