package composeimport

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/build/dockerfile"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/secret/detect"
)

// image is an entry of the module's images: a reference, or a build.
type image struct {
	From  string
	Build *build
}

// MarshalYAML writes a reference in its short form.
func (i image) MarshalYAML() (any, error) {
	if i.Build == nil {
		return i.From, nil
	}
	return map[string]*build{"build": i.Build}, nil
}

type build struct {
	Context    string                 `yaml:"context"`
	Dockerfile string                 `yaml:"dockerfile,omitempty"`
	Target     string                 `yaml:"target,omitempty"`
	Args       map[string]string      `yaml:"args,omitempty"`
	Secrets    map[string]buildSecret `yaml:"secrets,omitempty"`
}

type buildSecret struct {
	Env  string `yaml:"env,omitempty"`
	File string `yaml:"file,omitempty"`
}

// builtName returns what Compose calls the image that it builds for a service.
func (t *translation) builtName(config types.ServiceConfig) string {
	return cmp.Or(config.Image, t.Name+"-"+config.Name)
}

// builderOf returns the service that builds an image, even if its profile is off. Such a
// name is often only a local one, which on a registry may be anyone's.
func (t *translation) builderOf(name string) (types.ServiceConfig, bool) {
	wanted, err := oci.ParseReference(name)
	isWanted := func(name string) bool {
		built, _ := oci.ParseReference(name) // one that isn't valid is nothing that another could name
		return err == nil && built == wanted
	}
	all := t.AllServices()
	for _, service := range slices.Sorted(maps.Keys(all)) {
		if config := all[service]; config.Build != nil && (isWanted(t.builtName(config)) || slices.ContainsFunc(config.Build.Tags, isWanted)) {
			return config, true
		}
	}
	return types.ServiceConfig{}, false
}

// addBuild returns the key of the image that a service builds. Services that build the same share one.
func (t *translation) addBuild(config types.ServiceConfig) string {
	key := "services." + config.Name + ".build"
	name := slug(config.Name, "image")
	if reason := t.whyUnbuildable(config.Build); reason != "" {
		name = t.images.name(key, name)
		t.note(key, "not translated, since %s; push the image and name it under images, or run: docker compose build %s && docker save -o modules/%s/%s.tar %s",
			reason, config.Name, t.name, name, t.builtName(config))
		t.files[".gitignore"] = File{[]byte("/*.tar\n"), 0o644}
		t.manifest.Images[name] = image{From: "archive:./" + name + ".tar"}
		return name
	}
	stated := config.Build
	b := &build{
		Context: t.fromModule(stated.Context),
		Target:  t.plain(key+".target", stated.Target, new(spec.BuildName)),
		Args:    t.buildArgs(key, stated),
		Secrets: t.buildSecrets(key, stated),
	}
	if stated.DockerfileInline == "" && stated.Dockerfile != "Dockerfile" {
		b.Dockerfile = placeholder.Escape(stated.Dockerfile)
	}
	name = t.images.name(fmt.Sprintf("%#v %q", *b, stated.DockerfileInline), name)
	if stated.DockerfileInline != "" {
		file := name + ".Dockerfile"
		t.files[file] = File{[]byte(stated.DockerfileInline), 0o644}
		fromContext, _ := filepath.Rel(stated.Context, filepath.Join(t.moduleFolder, file)) // both are absolute
		b.Dockerfile = placeholder.Escape(fromContext)
	}
	t.noteUnsupported(key, stated, "context", "dockerfile", "dockerfile_inline", "target", "args", "secrets", "tags")
	t.manifest.Images[name] = image{Build: b}
	return name
}

// fromModule returns a path as module.yaml writes it.
func (t *translation) fromModule(path string) string {
	relative, _ := filepath.Rel(t.moduleFolder, path) // both are absolute
	return placeholder.Escape(relative)
}

func (t *translation) whyUnbuildable(stated *types.BuildConfig) string {
	switch {
	case !filepath.IsAbs(stated.Context):
		return "its context isn't a folder"
	case len(stated.AdditionalContexts) > 0 || len(stated.SSH) > 0:
		return "Outfit gives a build neither further contexts nor SSH keys"
	case t.secrets.hasToken(stated.Context + stated.Dockerfile + stated.DockerfileInline):
		return "it seems to hold a secret"
	case t.readsABuiltImage(stated):
		return "its Dockerfile reads an image that another service builds"
	default:
		return ""
	}
}

// readsABuiltImage passes over a Dockerfile's faults, which locking reports.
func (t *translation) readsABuiltImage(stated *types.BuildConfig) bool {
	content := []byte(stated.DockerfileInline)
	if path := stated.Dockerfile; len(content) == 0 {
		if !filepath.IsAbs(path) {
			path = filepath.Join(stated.Context, path)
		}
		content, _ = os.ReadFile(path)
	}
	file, err := dockerfile.Parse("", content)
	if err != nil {
		return false
	}
	anywhere := oci.Linux("amd64")
	plan, err := file.Plan(dockerfile.Options{Target: stated.Target, Args: stated.Args.ToMapping(), Platform: anywhere, Native: anywhere})
	return err == nil && slices.ContainsFunc(plan.Images(), func(read dockerfile.Image) bool {
		builder, isBuilt := t.builderOf(read.Source.String())
		return isBuilt && builder.Build != stated
	})
}

// buildArgs leaves out those with no value, for which the Dockerfile's default stands.
func (t *translation) buildArgs(key string, stated *types.BuildConfig) map[string]string {
	args := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(stated.Args)) {
		key := key + ".args." + name
		switch value := stated.Args[name]; {
		case value == nil:
		case *value != "" && (detect.IsSecret(name, *value) || len(t.secrets.spans("", *value)) > 0):
			t.note(key, "left out, since it seems to hold a secret, and an image keeps its arguments; make it one of the build's secrets")
		case t.plain(key, name, new(spec.BuildName)) != "" && (*value == "" || t.plain(key, *value, nil) != ""):
			args[name] = placeholder.Escape(*value)
		}
	}
	return args
}

func (t *translation) buildSecrets(key string, stated *types.BuildConfig) map[string]buildSecret {
	secrets := map[string]buildSecret{}
	for _, use := range stated.Secrets {
		key := key + ".secrets." + use.Source
		t.used["secrets."+use.Source] = true
		id := cmp.Or(use.Target, use.Source)
		switch source := t.Secrets[use.Source]; {
		case new(spec.BuildName).UnmarshalText([]byte(id)) != nil:
			t.note(key, "left out, since %q is not a secret's id", id)
		case source.File != "":
			secrets[id] = buildSecret{File: t.fromModule(source.File)}
		case source.Environment != "":
			secrets[id] = buildSecret{Env: source.Environment}
		default:
			t.note(key, "left out, since it comes from neither a file nor a variable")
		}
	}
	return secrets
}
