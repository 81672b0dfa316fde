package render

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/spec"
)

var (
	shells       = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	settablePort = regexp.MustCompile(`\$\{port:\$\{setting:([^}\n]+)\}`)
	shellOption  = regexp.MustCompile(`^[-+][-a-zA-Z]*$`)
)

// filler fills one instance's placeholders.
type filler struct {
	*instance
	faults   *yamldoc.Faults
	settings *settings

	inSetting bool
	// private says that a private template is being filled.
	private bool
	// marked says that a secret has been met since takesSecrets was set.
	takesSecrets, marked bool
	portsRead            []*listen
	provisionsRead       []spec.Name
}

// filler is for the time when a Fleet is being made.
func (i *instance) filler(faults *yamldoc.Faults) *filler {
	return &filler{instance: i, faults: faults, settings: &i.settings}
}

// filling is one of placeholder.Template's ways to fill.
type filling func(placeholder.Template, placeholder.Lookup) (string, error)

// fillResource fills each key of a resource in the way that keeps values data there.
func (f *filler) fillResource(resource *yamldoc.Node) *yamldoc.Node {
	if resource.Kind != yamldoc.Map {
		return f.fillPlain(resource)
	}
	var entrypoint *yamldoc.Node
	if resource.Has("entrypoint") {
		entrypoint = f.fillCommand(nil, resource.Get("entrypoint"))
	}
	return resource.WithValues(func(key string, value *yamldoc.Node) *yamldoc.Node {
		switch {
		case yamldoc.IsExtension(key):
			return value
		case key == "entrypoint" && entrypoint != nil:
			return entrypoint
		case key == "command":
			return f.fillCommand(entrypoint, value)
		case key == "content" || key == "env":
			return f.fillPrivately(value)
		case key == "ready":
			return f.fillResource(value)
		case key == "unit" && value.Kind == yamldoc.Text:
			return f.fillText(value, placeholder.Template.FillUnit, true)
		default:
			return f.fillPlain(value)
		}
	})
}

// fillCommand fills a string as a script, and in a list the word that a shell's -c
// makes one. The command continues the entrypoint, if there is one.
func (f *filler) fillCommand(entrypoint, command *yamldoc.Node) *yamldoc.Node {
	if command.Kind == yamldoc.Text {
		return f.fillText(command, placeholder.Template.FillShell, false)
	}
	if command.Kind != yamldoc.List {
		return command
	}
	var before []string
	if entrypoint != nil {
		for _, word := range entrypoint.Items {
			before = append(before, word.Text)
		}
	}
	return command.WithValues(func(_ string, word *yamldoc.Node) *yamldoc.Node {
		if word.Kind == yamldoc.Text && isScript(append(before, word.Text)) {
			word = f.fillText(word, placeholder.Template.FillShell, false)
		} else {
			word = f.fillPlain(word)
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

func (f *filler) fillPlain(tree *yamldoc.Node) *yamldoc.Node {
	return tree.Rewrite(f.faults, func(n *yamldoc.Node) *yamldoc.Node {
		return f.fillText(n, placeholder.Template.Fill, true)
	})
}

// fillText fills one value. If that is exactly one placeholder, a list or map keeps its
// type, and with wholeText so does all else.
func (f *filler) fillText(n *yamldoc.Node, fill filling, wholeText bool) *yamldoc.Node {
	if !strings.Contains(n.Text, "${") {
		return n
	}
	template, err := f.parse(n.Text, n.At)
	if err != nil {
		return f.filled(n, "", err)
	}
	if ref, only := template.Only(); only {
		value, err := f.value(ref, n.At)
		if err != nil {
			return f.filled(n, "", err)
		}
		if wholeText || value.Kind != yamldoc.Text {
			return value
		}
	}
	text, err := fill(template, f.lookupAll(n.At, template))
	return f.filled(n, text, err)
}

// parse first fills each setting that names a port, as in ${port:${setting:port}}.
func (f *filler) parse(text string, at yamldoc.Position) (placeholder.Template, error) {
	for _, match := range settablePort.FindAllStringSubmatch(text, -1) {
		number, err := f.text(placeholder.Ref{Kind: "setting", Name: match[1]}, at)
		if err == nil {
			err = new(resource.Socket).UnmarshalText([]byte(number))
		}
		if err != nil {
			return placeholder.Template{}, err
		}
		text = strings.Replace(text, match[0], "${port:"+number, 1)
	}
	template, err := placeholder.Parse(text)
	return template, f.unlessPrivate(err)
}

// lookupAll records a fault for every placeholder in template that can't be filled,
// not just the first.
func (f *filler) lookupAll(at yamldoc.Position, template placeholder.Template) placeholder.Lookup {
	values := map[placeholder.Ref]string{}
	size := 0
	for _, ref := range template.Refs {
		if value, err := f.text(ref, at); err == nil {
			values[ref] = value
			size += len(value)
		} else if !errors.Is(err, errReported) {
			f.faults.Addf(at, "%v", err)
		}
		if size > maxFilled {
			f.faults.Addf(at, "%v", errFilledTooLarge)
			clear(values)
			break
		}
	}
	return func(ref placeholder.Ref) (string, error) {
		if value, found := values[ref]; found {
			return value, nil
		}
		return "", errReported
	}
}

func (f *filler) filled(n *yamldoc.Node, text string, err error) *yamldoc.Node {
	if errors.Is(err, errReported) {
		return &yamldoc.Node{Kind: yamldoc.Unknown, At: n.At}
	}
	return n.Filled(f.faults, text, err)
}

// withSecrets fills something that may hold secrets.
func (f *filler) withSecrets(fill func()) {
	f.takesSecrets = true
	f.marked = false
	defer func() { f.takesSecrets = false }()
	fill()
}

// fillPrivately fills a file's content or an env.
func (f *filler) fillPrivately(written *yamldoc.Node) (filled *yamldoc.Node) {
	f.withSecrets(func() { filled = f.fillPlain(written) })
	for _, pair := range filled.Pairs {
		if strings.Contains(pair.Key, markOpen) {
			return f.filled(written, "", errors.New("a secret can't be in a variable's name"))
		}
	}
	return filled
}
