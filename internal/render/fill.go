package render

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/placeholder"
	"github.com/outfit/outfit/internal/words"
)

var (
	shells      = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	shellOption = regexp.MustCompile(`^[-+][-a-zA-Z]*$`)
)

// filling is one of placeholder.Template's ways to fill.
type filling func(placeholder.Template, placeholder.Lookup) (string, error)

// fillResource fills each key of a resource in the way that keeps values data there.
func (m *installer) fillResource(resource *document.Node) *document.Node {
	if resource.Kind != document.Map {
		return m.fillPlain(resource)
	}
	var entrypoint *document.Node
	if resource.Has("entrypoint") {
		entrypoint = m.fillCommand(nil, resource.Get("entrypoint"))
	}
	return resource.WithValues(func(key string, value *document.Node) *document.Node {
		switch {
		case document.IsExtension(key):
			return value
		case key == "entrypoint" && entrypoint != nil:
			return entrypoint
		case key == "command":
			return m.fillCommand(entrypoint, value)
		case key == "ready":
			return m.fillResource(value)
		case key == "unit" && value.Kind == document.Text:
			return m.fillText(value, placeholder.Template.FillUnit, true)
		default:
			return m.fillPlain(value)
		}
	})
}

// fillCommand fills a string as a script, and in a list the word that a shell's -c
// makes one. The command continues the entrypoint, if there is one.
func (m *installer) fillCommand(entrypoint, command *document.Node) *document.Node {
	if command.Kind == document.Text {
		return m.fillText(command, placeholder.Template.FillShell, false)
	}
	if command.Kind != document.List {
		return command
	}
	var before []string
	if entrypoint != nil {
		for _, word := range entrypoint.Items {
			before = append(before, word.Text)
		}
	}
	return command.WithValues(func(_ string, word *document.Node) *document.Node {
		if word.Kind == document.Text && isScript(append(before, word.Text)) {
			word = m.fillText(word, placeholder.Template.FillShell, false)
		} else {
			word = m.fillPlain(word)
		}
		before = append(before, word.Text)
		return word
	})
}

// isScript reports whether the last of words is what a shell among them runs for -c: its
// first argument that is neither an option nor an option's own.
func isScript(words []string) bool {
	last := len(words) - 1
	for shell, word := range words[:last] {
		if !slices.Contains(shells, path.Base(word)) {
			continue
		}
		asked, i := false, shell+1
		for ended := false; !ended && i <= last && shellOption.MatchString(words[i]); i++ {
			ended = words[i] == "-" || words[i] == "--"
			if words[i] == "--rcfile" || words[i] == "--init-file" {
				i++
			} else if letters := words[i]; !strings.HasPrefix(letters, "--") {
				asked = asked || strings.Contains(letters, "c")
				i += strings.Count(strings.ToLower(letters), "o")
			}
		}
		if asked && i == last {
			return true
		}
	}
	return false
}

func (m *installer) fillPlain(tree *document.Node) *document.Node {
	return tree.Rewrite(m.faults, func(n *document.Node) *document.Node {
		return m.fillText(n, placeholder.Template.Fill, true)
	})
}

// fillText fills one value. If that is exactly one setting, a list or map keeps its
// type, and with wholeText so does text.
func (m *installer) fillText(n *document.Node, fill filling, wholeText bool) *document.Node {
	template, err := placeholder.Parse(n.Text)
	if err != nil {
		return m.filled(n, "", err)
	}
	if len(template.Refs) == 0 && !strings.Contains(n.Text, "$$") {
		return n
	}
	if ref, only := template.Only(); only && ref.Kind == "setting" {
		value, err := m.setting(ref.Name)
		if err != nil {
			return m.filled(n, "", err)
		}
		if wholeText || value.Kind != document.Text {
			return value
		}
	}
	text, err := fill(template, m.lookupAll(n.At, template))
	return m.filled(n, text, err)
}

// lookupAll records a fault for every placeholder in template that can't be filled,
// not just the first.
func (m *installer) lookupAll(at document.Position, template placeholder.Template) placeholder.Lookup {
	values := map[placeholder.Ref]string{}
	for _, ref := range template.Refs {
		if value, err := m.lookup(ref); err == nil {
			values[ref] = value
		} else if !errors.Is(err, errReported) {
			m.faults.Addf(at, "%v", err)
		}
	}
	return func(ref placeholder.Ref) (string, error) {
		if value, found := values[ref]; found {
			return value, nil
		}
		return "", errReported
	}
}

func (m *installer) filled(n *document.Node, text string, err error) *document.Node {
	if errors.Is(err, errReported) {
		return &document.Node{Kind: document.Unknown, At: n.At}
	}
	return n.Filled(m.faults, text, err)
}

// setting returns a setting's value with the placeholders in it filled.
func (m *installer) setting(name string) (*document.Node, error) {
	value, err := m.settings.get(name)
	if err != nil {
		return nil, err
	}
	return value.Rewrite(m.faults, func(n *document.Node) *document.Node {
		text, err := placeholder.Fill(n.Text, m.fact)
		return m.filled(n, text, err)
	}), nil
}

func (m *installer) lookup(ref placeholder.Ref) (string, error) {
	if ref.Kind != "setting" {
		return m.fact(ref)
	}
	value, err := m.setting(ref.Name)
	switch {
	case err != nil:
		return "", err
	case value.Kind == document.Unknown:
		return "", errReported
	case value.Kind != document.Text:
		return "", fmt.Errorf("%s is %s (%s), so it can't be part of a text", ref, value.Kind, value.At)
	default:
		return value.Text, nil
	}
}

func (m *installer) fact(ref placeholder.Ref) (string, error) {
	switch ref.Kind + ":" + ref.Name {
	case "node:name":
		return m.out.Node, nil
	case "node:root":
		return m.facts.Root, nil
	case "node:address":
		return m.facts.Address()
	case "module:name":
		return string(m.name), nil
	}
	switch ref.Kind {
	case "setting":
		return "", fmt.Errorf("%s is in a setting's value, which can't hold another setting", ref)
	case "node":
		return "", fmt.Errorf("unknown placeholder %s%s", ref, words.Suggest(ref.Name, []string{"name", "address", "root"}))
	case "module":
		return "", fmt.Errorf("unknown placeholder %s%s", ref, words.Suggest(ref.Name, []string{"name"}))
	case "bound", "secret", "port":
		return "", fmt.Errorf("%s %s", ref, document.NotYet)
	case "matrix", "platform", "env":
		return "", fmt.Errorf("%s can't be filled in a module's resources", ref)
	default:
		return "", fmt.Errorf("unknown placeholder %s (write $%s for the literal text)%s", ref, ref,
			words.Suggest(ref.Kind, []string{"setting", "node", "module"}))
	}
}
