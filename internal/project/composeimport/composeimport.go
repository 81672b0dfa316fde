// Package composeimport translates a Compose project into one module, and lists what it can't.
package composeimport

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// Module is a translated project.
type Module struct {
	Name spec.Name
	// Manifest is module.yaml, and Files are the others, by their paths in the module.
	Manifest []byte
	Files    map[string]File
	Secrets  []Secret
	Notes    []Note
}

// File is a file that a service mounted.
type File struct {
	Content []byte
	Mode    fs.FileMode
}

// Note is something that was left out, or that won't behave as it did under Compose.
type Note struct {
	// Key is a path in the Compose file, such as services.web.build.
	Key  string `json:"key"`
	Text string `json:"text"`
}

func (n Note) String() string { return n.Key + ": " + n.Text }

// Read translates Compose files, of which later ones override earlier ones. Variables come from
// the environment and from the .env beside the first. modules is the absolute path of the folder that will hold the module's.
func Read(ctx context.Context, files []string, modules string) (*Module, error) {
	secrets := newSecrets()
	source, err := load(ctx, files, secrets)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s", secrets.redact(quotedInput.ReplaceAllString(err.Error(), "$1")))
	}
	secrets.collectNames(source)
	// The first pass only learns the secrets, so that the second finds them wherever else they stand.
	translate(source, secrets, modules)
	t := translate(source, secrets, modules)
	if len(t.services) == 0 {
		text := "there is no service that can be translated"
		for _, note := range t.notes {
			text += "\n  " + note.String()
		}
		return nil, fault.Invalid.Errorf("%s: %s", files[0], text)
	}
	return t.module()
}

// quotedInput matches the loader's errors that end by repeating a line, which may hold a password.
var quotedInput = regexp.MustCompile(`(?m)(unterminated quoted value|in variable name|[Ii]nvalid template|with another \$\.)\s*[^\n]*`)

// translation is a module being made.
type translation struct {
	*source
	secrets *secrets
	name    spec.Name
	// moduleFolder is where the paths of builds start.
	moduleFolder string

	manifest manifest
	// mounted are the resources that put files on the node, and precede the services.
	mounted, services []installEntry
	files             map[string]File
	notes             []Note

	ids, images, volumes, paths namer
	stated, published           []resource.Port
	unrestarted                 []string
	startPeriods                time.Duration
	// used has the top-level volumes, secrets and configs that a service names.
	used map[string]bool
}

func translate(s *source, secrets *secrets, modules string) *translation {
	t := &translation{
		source:  s,
		secrets: secrets,
		name:    moduleName(s.Name),
		notes:   slices.Clone(s.notes),
		files:   map[string]File{},
		used:    map[string]bool{},
	}
	t.moduleFolder = filepath.Join(modules, string(t.name))
	t.manifest = manifest{Name: t.name, Version: "0.1.0", Images: map[string]image{}}
	for _, name := range t.ServiceNames() {
		t.idOf(name)
	}
	t.reservePorts()
	for _, service := range t.startOrder() {
		t.addService(service)
	}
	t.noteTopLevel()
	return t
}

func (t *translation) note(key, format string, args ...any) {
	note := Note{t.secrets.redact(key), t.secrets.redact(fmt.Sprintf(format, args...))}
	if !slices.Contains(t.notes, note) {
		t.notes = append(t.notes, note)
	}
}

// noteTopLevel covers the top-level keys.
func (t *translation) noteTopLevel() {
	for _, name := range t.DisabledServiceNames() {
		t.note("services."+name, "left out, as its profile is off; set COMPOSE_PROFILES to import it")
	}
	for _, name := range slices.Sorted(maps.Keys(t.AllJobs())) {
		t.note("jobs."+name, notTranslated)
	}
	for _, name := range t.ModelNames() {
		t.note("models."+name, notTranslated)
	}
	for _, key := range slices.Concat(under("volumes", t.VolumeNames()),
		under("secrets", t.SecretNames()), under("configs", t.ConfigNames())) {
		if !t.used[key] {
			t.note(key, "left out, as no imported service uses it")
		}
	}
	if len(t.unrestarted) > 0 {
		t.note("restart", "Compose didn't always restart %s; here a container must stay up, so make any that should end a `run`",
			text.Some(t.unrestarted))
	}
	t.noteNetworks()
}

func under(parent string, names []string) (keys []string) {
	for _, name := range names {
		keys = append(keys, parent+"."+name)
	}
	return keys
}

func (t *translation) noteNetworks() {
	if len(t.Networks) > 1 {
		t.note("networks", "all services share the module's one private network, so those that were kept apart can reach each other")
	}
	for _, name := range t.NetworkNames() {
		network := t.Networks[name]
		if network.Driver == "bridge" {
			network.Driver = ""
		}
		if network.Internal {
			t.note("networks."+name+".internal", "not translated, so its services can reach the outside")
		}
		if network.External {
			t.note("networks."+name+".external", "not joined; another module is reached through a published port")
		}
		t.noteUnsupported("networks."+name, network, "name", "internal", "external")
	}
}

// startOrder has each service after those that it depends on. Of those that are free to
// start, the ones with a health check go last, since they are waited for.
func (t *translation) startOrder() (order []types.ServiceConfig) {
	waiting := t.ServiceNames()
	isFree := func(name string) bool {
		return !slices.ContainsFunc(waiting, func(other string) bool {
			_, depends := t.Services[name].DependsOn[other]
			return depends
		})
	}
	for len(waiting) > 0 {
		next := slices.IndexFunc(waiting, func(name string) bool { return isFree(name) && healthTest(t.Services[name]) == nil })
		if next < 0 {
			next = max(0, slices.IndexFunc(waiting, isFree)) // loading has refused a cycle
		}
		order = append(order, t.Services[waiting[next]])
		waiting = slices.Delete(waiting, next, next+1)
	}
	return order
}
