package composeimport

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"

	"github.com/outfit/outfit/internal/secret/detect"
)

const largestFile = 8 << 20

// source is a loaded project, in which a token stands for each variable that holds a secret.
type source struct {
	*types.Project
	// written has paths as the files give them, which tells a node's own from the project's.
	written *types.Project
	notes   []Note
}

func load(ctx context.Context, files []string, secrets *secrets) (_ *source, err error) {
	for _, file := range files {
		if info, err := os.Stat(file); err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() || info.Size() > largestFile {
			return nil, fmt.Errorf("%s is not a Compose file: it must be a regular file of up to 8 MiB", file)
		}
	}
	// The loader asserts the types of some values before it has validated them.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is not a valid Compose file: %v", files[0], cause)
		}
	}()
	s := &source{notes: unreadOverrides(files)}
	defer s.takeWarnings(secrets)()
	s.Project, err = loadProject(ctx, files, secrets)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", strings.Join(files, " and "), err)
	}
	s.written, err = loadProject(ctx, files, secrets,
		cli.WithResolvedPaths(false), cli.WithoutEnvironmentResolution, cli.WithoutLabelsResolution)
	return s, err
}

func loadProject(ctx context.Context, files []string, secrets *secrets, more ...cli.ProjectOptionsFn) (*types.Project, error) {
	options, err := cli.NewProjectOptions(files, append([]cli.ProjectOptionsFn{
		cli.WithOsEnv, cli.WithEnvFiles(), cli.WithDotEnv, cli.WithDefaultProfiles(),
		cli.WithLoadOptions(func(o *loader.Options) {
			if o.Interpolate != nil { // it is nil while the files are only being found
				o.Interpolate.Substitute = secrets.substitute
			}
		}),
	}, more...)...)
	if err != nil {
		return nil, err
	}
	return options.LoadProject(ctx)
}

// substitute interpolates as Compose does, but for a variable that holds a secret it puts a token. So
// the secret is found wherever it ends up, and needn't be set.
func (s *secrets) substitute(text string, lookup template.Mapping) (string, error) {
	variables := template.ExtractVariables(map[string]any{"": text}, nil)
	return template.Substitute(text, func(name string) (string, bool) {
		value, isSet := lookup(name)
		variable := variables[name]
		effective := value
		s.deliberate[name] = s.deliberate[name] || strings.Contains(text, "${"+name) || text == "$"+name
		if value == "" && (!isSet || strings.Contains(text, name+":-")) {
			effective, _ = template.SubstituteWithOptions(variable.DefaultValue, lookup, template.WithoutLogging) // the whole text's error covers it
		}
		meantBlank := effective == "" && !variable.Required &&
			(isSet || variable.DefaultValue != "" || strings.Contains(text, name+":-}") ||
				strings.Contains(text, name+"-}") || variable.PresenceValue != "")
		if meantBlank || !detect.IsSecret(name, effective) {
			return value, isSet
		}
		return s.add(name, effective, "the variable "+name).token, true
	})
}

// unreadOverrides finds those that `docker compose` would have merged unasked.
func unreadOverrides(files []string) (notes []Note) {
	for _, name := range cli.DefaultOverrideFileNames {
		override, err := os.Stat(filepath.Join(filepath.Dir(files[0]), name))
		if err == nil && !slices.ContainsFunc(files, func(file string) bool {
			named, err := os.Stat(file)
			return err == nil && os.SameFile(named, override)
		}) {
			notes = append(notes, Note{name, "not read; a second --from merges it"})
		}
	}
	return notes
}

// takeWarnings makes notes of what the loader logs, which it only does through a global logger.
func (s *source) takeWarnings(secrets *secrets) (restore func()) {
	logger := logrus.StandardLogger()
	hooks := logrus.LevelHooks{}
	hooks.Add(warnings{s, secrets})
	output := logger.Out
	earlier := logger.ReplaceHooks(hooks)
	logger.SetOutput(io.Discard)
	return func() {
		logger.SetOutput(output)
		logger.ReplaceHooks(earlier)
		slices.SortFunc(s.notes, func(a, b Note) int { return strings.Compare(a.String(), b.String()) })
		s.notes = slices.Compact(s.notes)
	}
}

var (
	unsetVariable = regexp.MustCompile(`^The "(\w+)" variable is not set`)
	usualVariable = regexp.MustCompile(`^[A-Z]+(_[A-Z]+)+$`)
)

type warnings struct {
	source  *source
	secrets *secrets
}

func (warnings) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.WarnLevel} }

func (w warnings) Fire(entry *logrus.Entry) error {
	note := Note{"compose", w.secrets.redact(entry.Message)}
	switch unset := unsetVariable.FindStringSubmatch(entry.Message); {
	case strings.Contains(entry.Message, "`version` is obsolete"): // it means nothing to Compose either
		return nil
	case unset == nil:
	case w.secrets.deliberate[unset[1]] || usualVariable.MatchString(unset[1]):
		note = Note{"${" + unset[1] + "}", "isn't set, so it is blank"}
	default: // its name may be the end of a password
		note = Note{
			"$",
			"one that isn't written $$ starts a variable that isn't set, and is cut out with it; `docker compose config` names it",
		}
	}
	w.source.notes = append(w.source.notes, note)
	return nil
}
