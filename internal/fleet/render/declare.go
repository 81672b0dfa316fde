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
	// exposed are the secrets in its containers' env.
	exposed      []string
	firstExposed yamldoc.Position
}

func (m *installer) declare(item spec.Resource) resource.Resource {
	source := item.Head().Source
	out := resource.Resource{ID: m.qualify(string(item.Head().ID))}
	switch r := item.(type) {
	case *spec.File:
		out.Body = m.file(r)
	case *spec.Directory:
		out.Body = &r.Directory
	case *spec.Link:
		out.Body = &r.Link
	case *spec.Extract:
		out.Body = &resource.Extract{Image: m.image(source, r.Image), Src: string(r.Src), Path: r.Path}
	case *spec.Service:
		if m.Root != "" {
			m.node.faults.Addf(source.At, "node %s has a root, so it takes no service", m.out.Node)
		}
		out.Body, out.Ready, out.RestartOn = &r.Service, r.Ready.Declared(), m.qualifyAll(r.RestartOn)
	case *spec.Container:
		out.Ready, out.RestartOn = r.Ready.Declared(), m.qualifyAll(r.RestartOn)
		m.publish(source, r.Ports)
		out.Body = &resource.Container{
			Image: m.image(source, r.Image), Command: r.Command, Entrypoint: r.Entrypoint,
			Hosts: r.Hosts, ContainerOptions: r.ContainerOptions, Secrets: m.placeInEnv(source, r.Env, true),
		}
	case *spec.Run:
		out.RestartOn = m.qualifyAll(r.RestartOn)
		out.Body = &resource.Run{
			Command: r.Command, User: r.User, Env: r.Env, Secrets: m.placeInEnv(source, r.Env, r.Image != ""),
			Container: m.qualify(string(r.Container)), Image: m.image(source, r.Image), Volumes: r.Volumes,
		}
	}
	return out
}

// qualify turns an id of this module into <module>.<id>.
func (m *installer) qualify(id string) string {
	if id == "" || strings.Contains(id, ".") {
		return id
	}
	return string(m.Module) + "." + id
}

func (m *installer) qualifyAll(ids []spec.Reference) []string {
	var qualified []string
	for _, id := range ids {
		qualified = append(qualified, m.qualify(string(id)))
	}
	return qualified
}

func (m *installer) image(source *yamldoc.Node, key spec.ImageUse) resource.Image {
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

func (m *installer) file(r *spec.File) *resource.File {
	file, content := &resource.File{Path: r.Path, Mode: r.Mode, Ownership: r.Ownership}, r.Content
	fromSource := r.Source.Get("source") != nil && r.Source.Get("source").Kind == yamldoc.Text && !r.Source.Has("content")
	var read []byte
	if kept := m.module.Blobs[r.From]; fromSource && kept != "" && !r.Template.Fill {
		file.Blob = kept
		return file
	} else if fromSource {
		read, content = m.readSource(r)
	}
	if !fromSource || r.Template.Fill {
		content, file.Secrets = m.placeSecrets(content, "")
	}
	if len(file.Secrets) > 0 && !r.Source.Has("mode") {
		file.Mode = spec.PrivateMode
	}
	if m.setContent(file, content); len(file.Secrets) > 0 && file.Blob != "" {
		m.node.faults.Addf(r.Source.At, "a file that holds a secret must be text, in UTF-8")
	}
	if fromSource && r.Template.Fill {
		m.out.sources = append(m.out.sources, source{m.Use.Module, r.From, read, ""})
	} else if fromSource {
		m.out.sources = append(m.out.sources, source{m.Use.Module, r.From, read, file.Blob})
	}
	return file
}

// readSource returns a file as it is in the module, and with its template filled.
func (m *installer) readSource(r *spec.File) ([]byte, string) {
	data, err := m.module.Read(r.From)
	content, name := string(data), path.Join(m.module.Folder, r.From)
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
