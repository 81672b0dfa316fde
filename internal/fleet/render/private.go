package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/secret/detect"
)

// A private file goes to its node like any other, so that its fingerprint doesn't depend on who applies it.
// But no output shows its content, and the state keeps what it was made from only sealed to that node.

// ManifestName is the name by which Module.WhyPrivate is asked of the content that is written in the manifest.
const ManifestName = "module.yaml"

const withheld = "(private, so not shown)\n"

var errInPrivateFile = errors.New("a placeholder or action here is malformed or unknown (write $${ for a literal ${); " +
	"the file is private, so it isn't quoted")

// Origin is where a file's content is written: in a Source, or else in the manifest, in an Entry of install.
type Origin struct {
	Source string
	Entry  int
}

// PrivateOrigins are those of each module's private files.
type PrivateOrigins map[spec.Name][]Origin

// fileOrigin is that of one resource.
type fileOrigin struct {
	id     string
	module spec.Name
	Origin
}

// whyKeyLike goes by a file's names too, unless it is a frame for secrets that only the node fills in.
func whyKeyLike(content string, names ...string) string {
	if detect.HoldsKey([]byte(content)) {
		return "it holds a key"
	}
	if strings.TrimSpace(content) != "" && !isFrame(content) && slices.ContainsFunc(names, detect.IsKeyName) {
		return "it is named like a key"
	}
	return ""
}

func isFrame(content string) bool { return strings.Contains(content, "${secret:") }

func (m Module) whyPrivate(name string) string {
	if m.WhyPrivate == nil {
		return ""
	}
	return m.WhyPrivate(name)
}

// whyPrivate returns why a file with some content is private, or "". The mode that a file gets
// for holding a secret doesn't count, since the secret isn't in its content.
func (m *installer) whyPrivate(r *spec.File, content string) string {
	if r.Source.Has("mode") && r.Mode.IsPrivate() {
		return "its mode is " + r.Mode.String()
	}
	if why := whyKeyLike(content, r.From, string(r.Path)); why != "" {
		return why
	}
	if r.From == "" {
		return m.module.whyPrivate(ManifestName)
	}
	return m.module.whyPrivate(r.From)
}

// unlessPrivate returns an error that quotes the file being filled, or one that doesn't.
func (f *filler) unlessPrivate(err error) error {
	if err != nil && f.private {
		return errInPrivateFile
	}
	return err
}

// notePrivacy judges a file once it is filled. entry is its place in install.
func (m *installer) notePrivacy(entry int, r *spec.File, declared resource.Resource) {
	file, _ := declared.Body.(*resource.File) // which is what a File declares
	origin := Origin{Source: r.From}
	if r.From == "" {
		origin.Entry = entry
	}
	m.origins = append(m.origins, fileOrigin{declared.ID, m.Use.Module, origin})
	content := file.Content
	if file.Blob != "" {
		content = string(m.out.Blobs[file.Blob])
	}
	if why := m.whyPrivate(r, content); why != "" {
		m.out.WhyPrivate[declared.ID] = why
		m.out.Private[m.Use.Module] = append(m.out.Private[m.Use.Module], origin)
	}
}

// markPrivate gives the private files their role. One is also private if it has another's content.
func (n *node) markPrivate() {
	for _, file := range n.origins {
		if !slices.Contains(n.out.Private[file.module], file.Origin) {
			continue
		}
		if n.out.WhyPrivate[file.id] == "" {
			n.out.WhyPrivate[file.id] = "a private file has the same source"
		}
		n.setRole(file.id, resource.Role{Kind: resource.PrivateFile})
	}
}

// Shown returns the declaration without the content of its private files.
func (r Rendered) Shown() resource.Declaration {
	shown := r.Declaration
	shown.Resources = slices.Clone(shown.Resources)
	for i, item := range shown.Resources {
		if file, isFile := item.Body.(*resource.File); isFile && r.WhyPrivate[item.ID] != "" {
			blank := *file
			blank.Content = withheld
			blank.Blob = ""
			shown.Resources[i].Body = &blank
		}
	}
	return shown
}

// Kept is a module as a release keeps it.
type Kept struct {
	state.Module
	install []*yamldoc.Node
	root    *yamldoc.Node
}

// ParseKept reads a kept module's manifest. One that is damaged has no entries.
func ParseKept(module state.Module) Kept {
	kept := Kept{Module: module, root: yamldoc.Parse("", []byte(module.Manifest), new(yamldoc.Faults))}
	if install := kept.root.Get("install"); install != nil {
		kept.install = install.Items
	}
	return kept
}

// PrivateOrigins returns those that can be told without rendering the module. Of today's module it only asks WhyPrivate.
func (k Kept) PrivateOrigins(today Module) (origins []Origin) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(k.Files)), slices.Collect(maps.Keys(k.Blobs))) {
		if k.isKeyLike(Origin{Source: name}, name) || today.whyPrivate(name) != "" {
			origins = append(origins, Origin{Source: name})
		}
	}
	for i, entry := range k.install {
		if !strings.EqualFold(textOf(entry.Get("type")), new(resource.File).Type()) {
			continue
		}
		origin := Origin{Source: textOf(entry.Get("source"))}
		if origin.Source == "" {
			origin.Entry = i
		}
		var mode resource.Mode
		hasPrivateMode := mode.UnmarshalText([]byte(textOf(entry.Get("mode")))) == nil && mode.IsPrivate()
		inPrivateManifest := origin.Source == "" && today.whyPrivate(ManifestName) != ""
		if hasPrivateMode || inPrivateManifest || k.isKeyLike(origin, textOf(entry.Get("path"))) {
			origins = append(origins, origin)
		}
	}
	return origins
}

func (k Kept) isKeyLike(origin Origin, name string) bool {
	return whyKeyLike(k.content(origin), name) != "" || k.Blobs[origin.Source] != "" && detect.IsKeyName(name)
}

func (k Kept) content(origin Origin) string {
	if origin.Source != "" {
		return string(k.Files[origin.Source])
	}
	return textOf(k.install[origin.Entry].Get("content"))
}

// Split returns the module without the content from some origins, and that content.
func (k Kept) Split(origins []Origin) (public, private state.Module) {
	var names []string
	var blanked []*yamldoc.Node
	for _, origin := range origins {
		if origin.Source != "" {
			names = append(names, origin.Source)
		} else if k.content(origin) != "" {
			blanked = append(blanked, k.install[origin.Entry])
		}
	}
	if len(blanked) == 0 {
		return k.Module.Split(names, k.Manifest)
	}
	blank := func(key string, value *yamldoc.Node) *yamldoc.Node {
		if key == "content" {
			return textAt("", value.At)
		}
		return value
	}
	// An extension key may hold the anchor that a file's content was written under.
	shown := k.root.Only(func(key string) bool { return !yamldoc.IsExtension(key) })
	shown = shown.WithValues(func(key string, value *yamldoc.Node) *yamldoc.Node {
		if key != "install" {
			return value
		}
		return value.WithValues(func(_ string, entry *yamldoc.Node) *yamldoc.Node {
			if slices.Contains(blanked, entry) {
				return entry.WithValues(blank)
			}
			return entry
		})
	})
	return k.Module.Split(names, shown.Flow())
}

// Exposed names those of some origins whose content the module has in the clear, and that may hold a secret themselves.
func (k Kept) Exposed(origins []Origin) (names []string) {
	for _, origin := range origins {
		content := k.content(origin)
		switch {
		case content == "", isFrame(content) && !detect.HoldsKey([]byte(content)):
		case origin.Source != "":
			names = append(names, origin.Source)
		default:
			names = append(names, fmt.Sprintf("%s (the content of %s)", ManifestName, textOf(k.install[origin.Entry].Get("id"))))
		}
	}
	return names
}
