package composeimport

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/project/placeholder"
)

// defaultTimeout is a module's, which bounds the wait for all its containers.
const defaultTimeout = 10 * time.Minute

var (
	shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	bareWord  = regexp.MustCompile(`^([\w./:=@,+-]|\$\{secret:[\w-]+\})+$`)
)

func (s *service) addCommand() {
	entrypoint := []string(s.config.Entrypoint)
	command := []string(s.config.Command)
	if entrypoint != nil && len(entrypoint) == 0 {
		// To have no entrypoint is to have the command as one.
		entrypoint = command
		command = nil
		if len(entrypoint) == 0 {
			s.note(s.key("entrypoint"), "an image's own can't be cleared without a command")
		}
	} else if command != nil && len(command) == 0 && entrypoint == nil {
		s.note(s.key("command"), "an image's own can only be cleared by giving an entrypoint")
	}
	whole, wrapped := s.command("command", slices.Concat(entrypoint, command))
	switch {
	case whole == nil:
	case !wrapped:
		s.out.Entrypoint = whole[:len(entrypoint)]
		s.out.Command = whole[len(entrypoint):]
	case len(entrypoint) > 0:
		s.out.Entrypoint = whole
	default:
		// The usual entrypoint of official images drops privileges only if it is given the real command.
		whole[2] = strings.Replace(whole[2], "exec ", "exec $(command -v docker-entrypoint.sh) ", 1)
		s.out.Command = whole
		s.note(s.key("command"), "through sh, it starts only if the image's entrypoint is docker-entrypoint.sh or none; for another, state `entrypoint` and import again")
	}
}

func (s *service) makeRun() {
	s.out.Type = "run"
	s.out.Command, _ = s.command("command", slices.Concat(s.config.Entrypoint, s.config.Command))
	text := "runs once, and again when it changes"
	if s.config.Entrypoint == nil {
		text += "; its command replaces the image's entrypoint, so put that in front if it is needed"
	}
	s.note("services."+s.config.Name, "%s", text)
	if count := s.config.GetScale(); count > 1 {
		s.note("services."+s.config.Name, "runs once on each node, not %d times", count)
	}
}

func healthTest(config types.ServiceConfig) []string {
	switch h := config.HealthCheck; {
	case h == nil || h.Disable || len(h.Test) < 2:
		return nil
	case h.Test[0] == "CMD-SHELL":
		return []string{"sh", "-c", strings.Join(h.Test[1:], " ")}
	case h.Test[0] == "CMD":
		return h.Test[1:]
	default:
		return nil
	}
}

func (s *service) addHealthCheck() {
	h := s.config.HealthCheck
	test := healthTest(s.config)
	if test == nil {
		switch {
		case h == nil:
		case h.Disable || len(h.Test) > 0:
			s.out.Healthcheck = new(false)
		default:
			s.note(s.key("healthcheck"), "not translated, since it has no test; the image's own check is used, with the image's timing")
		}
		return
	}
	command, _ := s.command("healthcheck.test", test)
	if command == nil {
		return
	}
	s.out.Ready = &check{command}
	probe := healthCheck{
		Container: s.out.ID,
		Command:   command,
		Interval:  durationText(h.Interval),
		Timeout:   durationText(h.Timeout),
	}
	if h.Retries != nil {
		probe.FailureThreshold = min(*h.Retries, 1<<31-1)
	}
	s.manifest.HealthChecks = append(s.manifest.HealthChecks, probe)
	// `ready` is tried each second until the module's timeout, which stands in for start_period and start_interval.
	if h.StartPeriod != nil && time.Duration(*h.StartPeriod) > 0 {
		s.startPeriods += time.Duration(*h.StartPeriod)
		if s.startPeriods > defaultTimeout/2 {
			s.manifest.Timeout = (s.startPeriods + defaultTimeout).String()
		}
	}
}

func durationText(d *types.Duration) string {
	if d == nil || *d <= 0 {
		return ""
	}
	return time.Duration(*d).String()
}

// command returns a program and its arguments as a module writes them. One with a secret reads that from
// its environment, for which it is wrapped in a shell unless it is a script already.
func (s *service) command(name string, words []string) (written []string, wrapped bool) {
	if len(words) == 0 {
		return nil, false
	} else if !isText(strings.Join(words, "")) {
		s.note(s.key(name), "left out, since it isn't text")
		return nil, false
	}
	written = s.extractFromWords(words, s.key(name))
	if !slices.ContainsFunc(written, placeholder.In) {
		return written, false
	}
	wrapped = !isScript(written)
	if wrapped {
		script := "exec"
		for _, word := range written {
			if !bareWord.MatchString(word) {
				word = placeholder.ShellQuote(word)
			}
			script += " " + word
		}
		written = []string{"sh", "-c", script}
		s.note(s.key(name), "holds a secret, so it runs through sh, which the image must have")
	}
	script, err := s.readingEnv(written[2])
	if err != nil {
		// Without its password, a server might start with none.
		script = "echo 'this command could not be imported' >&2; exit 1"
		s.note(s.key(name), "replaced by one that fails, since a secret in it can't be read from a variable: %v", err)
	}
	written[2] = script
	return written, wrapped
}

// isScript reports whether the secrets are all in the script of a shell.
func isScript(words []string) bool {
	return len(words) >= 3 && slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(words[0])) &&
		strings.HasPrefix(words[1], "-") && strings.HasSuffix(words[1], "c") && !slices.ContainsFunc(words[3:], placeholder.In)
}

func (s *service) extractFromWords(words []string, from string) (written []string) {
	// Some secrets are known only by the words before them, as in `redis-cli -a WORD`.
	line := strings.Join(words, " ")
	spans := s.secrets.spans("", line)
	start := 0
	for i, word := range words {
		text := ""
		if i > 0 && strings.HasPrefix(words[i-1], "--") && !strings.Contains(words[i-1], "=") && !strings.HasPrefix(word, "-") {
			text = s.secrets.extractFromValue(words[i-1], word, from)
		} else if flag, value, _ := strings.Cut(word, "="); strings.HasPrefix(flag, "--") && value != "" &&
			!strings.Contains(flag, " ") {
			text = placeholder.Escape(flag) + "=" + s.secrets.extractFromValue(flag, value, from)
		} else {
			text = s.secrets.extractSecrets(word, s.config.Name, from)
		}
		for _, span := range spans {
			if span.Start >= start && span.End == start+len(word) && !placeholder.In(text) {
				found := s.secrets.add(s.config.Name+"-secret", line[span.Start:span.End], "a part of "+from)
				text = placeholder.Escape(line[start:span.Start]) + found.placeholder()
			}
		}
		written = append(written, text)
		start = start + len(word) + 1
	}
	return written
}

// readingEnv turns a script's placeholders into variables, which it gives to the service.
func (s *service) readingEnv(script string) (string, error) {
	template, err := placeholder.Parse(script)
	if err != nil {
		return "", err
	}
	names := map[placeholder.Ref]string{}
	for _, ref := range template.Refs {
		names[ref] = "OUTFIT_" + strings.ToUpper(strings.ReplaceAll(ref.Name, "-", "_"))
		for _, name := range slices.Sorted(maps.Keys(s.out.Env)) {
			if s.out.Env[name] == ref.String() && shellName.MatchString(name) {
				names[ref] = name
			}
		}
		s.out.Env[names[ref]] = ref.String()
	}
	script, err = template.ReadFromEnv(names)
	return placeholder.Escape(script), err
}
