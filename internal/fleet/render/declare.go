package render

import (
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/spec"
)

// largestInline is the most content that a declaration carries in itself.
const largestInline = 256 << 10

// installer adds one module's resources to a node.
type installer struct {
	*node
	*filler
	// place is that of the entry in hand, in the module's install.
	place int
	// exposed are the secrets in its containers' env.
	exposed      []string
	firstExposed yamldoc.Position
}

func (m *installer) declare(item spec.Resource) resource.Resource {
	declared := item.Declare(m)
	declared.ID = m.Qualify(string(item.Head().ID))
	return declared
}

// RequireWholeMachine refuses a resource on a node that has a root.
func (m *installer) RequireWholeMachine(head *spec.Header, body resource.Body) {
	if m.Root != "" {
		m.node.faults.Addf(head.Source.At, "node %s has a root, so it takes no %s", m.out.Node, body.Type())
	}
}

// Qualify turns an id of this module into <module>.<id>.
func (m *installer) Qualify(id string) string {
	if id == "" || strings.Contains(id, ".") {
		return id
	}
	return string(m.Module) + "." + id
}

// Image returns one of the module's images, pinned.
func (m *installer) Image(source *yamldoc.Node, key spec.ImageUse) resource.Image {
	if key == "" {
		return resource.Image{}
	}
	own := oci.RepositoryOf(string(key))
	definition, declared := m.module.Images[spec.ImageName(own)]
	var uses []string
	for _, v := range definition.Variants {
		uses = append(uses, own+v.Suffix())
	}
	switch {
	case !declared:
		m.node.faults.Addf(source.Where("image"), "%q is not a key of the module's images%s", own, text.Suggest(own, sortedNames(m.module.Images)))
	case len(definition.Matrix) == 0 && own != string(key):
		m.node.faults.Addf(source.Where("image"), "%s is no matrix, so it takes no tag", own)
	case len(uses) > 0 && !slices.Contains(uses, string(key)):
		m.node.faults.Addf(source.Where("image"), "%s is a matrix; name one of %s", own, text.Some(uses))
	}
	name := ImageName(m.Use.Module, key)
	return resource.Image{Name: name, Digest: m.fleet.of(m.name).Digests[name]}
}

// File returns a file with its content read and filled.
func (m *installer) File(r *spec.File) *resource.File {
	file := &resource.File{Path: r.Path, Mode: r.Mode, Ownership: r.Ownership, Seed: r.Seed}
	content := r.Content
	fromSource := r.Source.Get("source") != nil && r.Source.Get("source").Kind == yamldoc.Text && !r.Source.Has("content")
	var read []byte
	if kept := m.module.Blobs[r.From]; fromSource && kept != "" && !r.Template.Fill {
		file.Blob = kept
		return file
	} else if fromSource {
		read, content = m.readSource(r)
	}
	if r.Path == resource.HostsPath {
		content = m.besideNames(r, content)
	}
	if !fromSource || r.Template.Fill {
		content, file.Secrets = m.placeSecrets(content, "")
	}
	if len(file.Secrets) > 0 && !r.Source.Has("mode") {
		file.Mode = spec.PrivateMode
	}
	m.setContent(file, content)
	if len(file.Secrets) > 0 && file.Blob != "" {
		m.node.faults.Addf(r.Source.At, "a file that holds a secret must be text, in UTF-8")
	}
	if fromSource && r.Template.Fill {
		m.out.sources = append(m.out.sources, source{m.Use.Module, r.From, read, ""})
	} else if fromSource {
		m.out.sources = append(m.out.sources, source{m.Use.Module, r.From, read, file.Blob})
	}
	return file
}

// besideNames readies the content of /etc/hosts for the block of names that the node adds after it.
func (m *installer) besideNames(r *spec.File, content string) string {
	if strings.Contains(content, resource.NamesMarker) {
		m.node.faults.Addf(r.Source.At, "leave Outfit's block of names out of %s; Outfit adds the current one", r.Path)
	}
	if content == "" || strings.HasSuffix(content, "\n") {
		return content
	}
	return content + "\n"
}

// readSource returns a file as it is in the module, and with its template filled.
func (m *installer) readSource(r *spec.File) ([]byte, string) {
	data, err := m.module.Read(r.From)
	content := string(data)
	name := path.Join(m.module.Folder, r.From)
	m.private = r.Template.Fill && m.whyPrivate(r, content) != ""
	defer func() { m.private = false }()
	switch {
	case err != nil:
		m.node.faults.Addf(r.Source.Where("source"), "%v", err)
	case r.Template.Fill && strings.ContainsRune(content, 0):
		m.node.faults.Addf(yamldoc.Start(name), "a template must be text; save it as UTF-8")
		return data, ""
	case r.Template.Go:
		m.withSecrets(func() { content = m.runTemplate(name, content) })
	case r.Template.Fill:
		m.withSecrets(func() { content = m.fillLines(yamldoc.Start(name), content) })
	}
	return data, content
}

// setContent keeps a file with secrets inline however large, since the node must read it to compare it.
func (m *installer) setContent(file *resource.File, content string) {
	if (len(content) <= largestInline || len(file.Secrets) > 0) && utf8.ValidString(content) && !strings.ContainsRune(content, 0) {
		file.Content = content
		return
	}
	file.Blob = digest.FromString(content)
	m.out.Blobs[file.Blob] = []byte(content)
}
