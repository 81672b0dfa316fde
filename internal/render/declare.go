package render

import (
	"bytes"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/placeholder"
	"github.com/outfit/outfit/internal/spec"
	"github.com/outfit/outfit/internal/words"
)

// largestInline is the most content that a declaration carries in itself.
const largestInline = 256 << 10

// installer adds one module's resources to a node.
type installer struct {
	*node
	name     spec.Name
	module   Module
	settings *settings
}

func (m *installer) declare(resource spec.Resource) decl.Resource {
	source := resource.Head().Source
	out := decl.Resource{ID: m.qualify(string(resource.Head().ID))}
	switch r := resource.(type) {
	case *spec.File:
		out.Body = m.file(r)
	case *spec.Directory:
		out.Body = &r.Directory
	case *spec.Link:
		out.Body = &r.Link
	case *spec.Extract:
		out.Body = &decl.Extract{Image: m.image(source, r.Image), Src: string(r.Src), Path: r.Path}
	case *spec.Service:
		if m.facts.Root != "" {
			m.faults.Addf(source.At, "node %s has a root, so it takes no service", m.out.Node)
		}
		out.Body, out.Ready, out.RestartOn = &r.Service, r.Ready.Declared(), m.qualifyAll(r.RestartOn)
	case *spec.Container:
		out.Ready, out.RestartOn = r.Ready.Declared(), m.qualifyAll(r.RestartOn)
		out.Body = &decl.Container{
			Image: m.image(source, r.Image), Command: r.Command, Entrypoint: r.Entrypoint,
			Hosts: r.Hosts, ContainerOptions: r.ContainerOptions,
		}
	case *spec.Run:
		out.RestartOn = m.qualifyAll(r.RestartOn)
		out.Body = &decl.Run{
			Command: r.Command, User: r.User, Env: r.Env,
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
	return string(m.name) + "." + id
}

func (m *installer) qualifyAll(ids []spec.Reference) []string {
	var qualified []string
	for _, id := range ids {
		qualified = append(qualified, m.qualify(string(id)))
	}
	return qualified
}

func (m *installer) image(source *document.Node, key spec.ImageName) decl.Image {
	if key == "" {
		return decl.Image{}
	}
	if _, declared := m.module.Images[key]; !declared {
		m.faults.Addf(source.Where("image"), "%q is not a key of the module's images%s", key,
			words.Suggest(string(key), sortedNames(m.module.Images)))
	}
	name := ImageName(m.name, key)
	return decl.Image{Name: name, Digest: m.facts.Digests[name]}
}

func (m *installer) file(r *spec.File) *decl.File {
	file := &decl.File{Path: r.Path, Mode: r.Mode, Ownership: r.Ownership}
	content := []byte(r.Content)
	if source := r.Source.Get("source"); source != nil && source.Kind == document.Text && !r.Source.Has("content") {
		var err error
		if content, err = m.module.Read(r.From); err != nil {
			m.faults.Addf(r.Source.Where("source"), "%v", err)
		} else if r.Template {
			content = m.fillTemplate(path.Join(m.module.Folder, r.From), content)
		}
	}
	if len(content) <= largestInline && utf8.Valid(content) && !bytes.ContainsRune(content, 0) {
		file.Content = string(content)
		return file
	}
	file.Blob = digest.FromBytes(content)
	m.out.Blobs[file.Blob] = content
	return file
}

// fillTemplate goes line by line, so that a fault can say where it is.
func (m *installer) fillTemplate(file string, content []byte) []byte {
	if bytes.ContainsRune(content, 0) {
		m.faults.Addf(document.Start(file), "a template must be text; save it as UTF-8")
		return nil
	}
	var filled bytes.Buffer
	at := document.Start(file)
	for line := range strings.Lines(string(content)) {
		at.Column = 1 + utf8.RuneCountInString(line[:max(strings.Index(line, "${"), 0)])
		if template, err := placeholder.Parse(line); err != nil {
			m.faults.Addf(at, "%v", err)
		} else if text, err := template.Fill(m.lookupAll(at, template)); err == nil {
			filled.WriteString(text)
		}
		at.Line++
	}
	return filled.Bytes()
}
