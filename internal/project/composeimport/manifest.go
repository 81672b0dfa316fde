package composeimport

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// manifest is module.yaml as it is written. Its texts are escaped, or hold placeholders on purpose.
type manifest struct {
	Name         spec.Name            `yaml:"name"`
	Version      string               `yaml:"version"`
	Timeout      string               `yaml:"timeout,omitempty"`
	Settings     map[string]string    `yaml:"settings,omitempty"`
	Images       map[string]image     `yaml:"images"`
	OwnSecrets   map[string]ownSecret `yaml:"own_secrets,omitempty"`
	Accesses     []access             `yaml:"accesses,omitempty"`
	Install      []installEntry       `yaml:"install"`
	HealthChecks []healthCheck        `yaml:"health_checks,omitempty"`
}

type ownSecret struct {
	Supplied bool `yaml:"supplied"`
}

type access struct {
	Path string `yaml:"path"`
	Mode string `yaml:"mode"`
}

// installEntry has the keys of all the resource types that a translation makes.
type installEntry struct {
	ID   string `yaml:"id"`
	Type string `yaml:"type"`

	Path     string `yaml:"path,omitempty"`
	Source   string `yaml:"source,omitempty"`
	Template bool   `yaml:"template,omitempty"`
	Content  string `yaml:"content,omitempty"`
	Mode     string `yaml:"mode,omitempty"`
	Owner    string `yaml:"owner,omitempty"`
	Group    string `yaml:"group,omitempty"`
	Seed     bool   `yaml:"seed,omitempty"`

	Image       string            `yaml:"image,omitempty"`
	Entrypoint  []string          `yaml:"entrypoint,omitempty,flow"`
	Command     []string          `yaml:"command,omitempty,flow"`
	Env         map[string]string `yaml:"env,omitempty"`
	User        string            `yaml:"user,omitempty"`
	Workdir     string            `yaml:"workdir,omitempty"`
	Ports       []string          `yaml:"ports,omitempty,flow"`
	Volumes     []string          `yaml:"volumes,omitempty"`
	Tmpfs       []string          `yaml:"tmpfs,omitempty,flow"`
	Devices     []string          `yaml:"devices,omitempty,flow"`
	Network     string            `yaml:"network,omitempty"`
	Hosts       []string          `yaml:"hosts,omitempty,flow"`
	Labels      map[string]string `yaml:"labels,omitempty"`
	CapAdd      []string          `yaml:"cap_add,omitempty,flow"`
	CapDrop     []string          `yaml:"cap_drop,omitempty,flow"`
	Privileged  bool              `yaml:"privileged,omitempty"`
	ReadOnly    bool              `yaml:"read_only,omitempty"`
	Init        bool              `yaml:"init,omitempty"`
	ShmSize     string            `yaml:"shm_size,omitempty"`
	Memory      string            `yaml:"memory,omitempty"`
	CPUs        string            `yaml:"cpus,omitempty"`
	StopTimeout string            `yaml:"stop_timeout,omitempty"`
	Logging     logging           `yaml:"logging,omitempty,flow"`
	Ready       *check            `yaml:"ready,omitempty,flow"`
	Healthcheck *bool             `yaml:"healthcheck,omitempty"`
	RestartOn   []string          `yaml:"restart_on,omitempty,flow"`

	Update   resource.UpdateOrder `yaml:"update,omitempty"`
	Replicas int                  `yaml:"replicas,omitempty"`
}

type logging struct {
	Driver  string            `yaml:"driver,omitempty"`
	Options map[string]string `yaml:"options,omitempty"`
}

type check struct {
	Command []string `yaml:"command,flow"`
}

type healthCheck struct {
	Container        string   `yaml:"container"`
	Command          []string `yaml:"command,flow"`
	Interval         string   `yaml:"interval,omitempty"`
	Timeout          string   `yaml:"timeout,omitempty"`
	FailureThreshold uint64   `yaml:"failure_threshold,omitempty"`
}

func (t *translation) module() (*Module, error) {
	m := &Module{Name: t.name, Files: t.files, Secrets: []Secret{}}
	if len(t.mounted) > 0 {
		// Containers of any user can read what is mounted from here, and no user of the node can.
		t.manifest.Install = []installEntry{{ID: t.ids.name("folder", "files"), Type: "directory", Path: t.folder(), Mode: "0700"}}
	}
	t.manifest.Install = slices.Concat(t.manifest.Install, t.mounted, t.services)
	written, err := t.manifest.encode()
	if err != nil {
		return nil, err
	}
	contents := map[string][]byte{pack.Manifest: written}
	for name, file := range t.files {
		contents[name] = file.Content
	}
	t.manifest.OwnSecrets = map[string]ownSecret{}
	var guessable []Note
	for _, s := range t.secrets.all {
		if err := t.checkNoLeak(s, contents); err != nil {
			return nil, err
		}
		if holding(contents, s.placeholder()) != "" {
			t.manifest.OwnSecrets[s.id] = ownSecret{Supplied: true}
			m.Secrets = append(m.Secrets, Secret{fmt.Sprintf("%s/%s", t.name, s.id), s.from, s.value})
			if t.secrets.isAlsoAName(s.value) {
				guessable = append(guessable, Note{
					s.from,
					"this secret is also the name of a user, a service or a path, so anyone who reads the project can guess it; supply another",
				})
			}
		}
	}
	slices.SortFunc(m.Secrets, func(a, b Secret) int { return strings.Compare(a.Name, b.Name) })
	m.Notes = append([]Note{}, t.notes...)
	slices.SortStableFunc(m.Notes, func(a, b Note) int { return strings.Compare(a.Key, b.Key) })
	written, err = t.manifest.encode()
	m.Manifest = append(comment(m.Notes), written...)
	// These are only printed, since the project shouldn't hint at a password.
	m.Notes = append(m.Notes, guessable...)
	return m, err
}

// checkNoLeak is the last guard: it fails if a secret's value is in any file of the module.
func (t *translation) checkNoLeak(s *secret, contents map[string][]byte) error {
	file := holding(contents, s.token)
	if value, is := t.secrets.distinctive(s); is && file == "" {
		file = holding(contents, value)
	}
	if file != "" {
		return fault.WithHint(fault.Invalid.Errorf("%s looks like a secret, and its value would be written into %s, so nothing was imported",
			s.from, file),
			"give it a value that the Compose project uses for nothing else")
	}
	return nil
}

func holding(contents map[string][]byte, text string) string {
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		if bytes.Contains(contents[name], []byte(text)) {
			return name
		}
	}
	return ""
}

func (m manifest) encode() ([]byte, error) {
	return yaml.Dump(m, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// comment returns the notes as a comment for module.yaml, where the user will deal with them.
func comment(notes []Note) (text []byte) {
	if len(notes) == 0 {
		return nil
	}
	text = []byte("# This differs from the Compose project:\n")
	for _, note := range notes {
		text = fmt.Appendf(text, "#   %s\n", strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return ' '
		}, note.String()))
	}
	return text
}
