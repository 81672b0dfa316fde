package scaffold

import (
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/composeimport"
	"github.com/outfit/outfit/internal/project/spec"
)

// Imported returns a project that puts a Compose project's module on one node. With no destination, that is this machine.
func Imported(m *composeimport.Module, destination spec.Destination) (Draft, error) {
	node, reach := "here", "local: true                # for another machine, write ssh: ALIAS instead"
	if destination != "" {
		node = nodeName(destination)
		reach = "ssh: " + strconv.Quote(string(destination))
	}
	draft, err := fromTemplates("imported", "", "NEW_NAME", string(m.Name), "NEW_NODE", node, "ssh: NEW_DESTINATION", reach)
	under := path.Join(project.ModulesFolder, string(m.Name))
	manifest := path.Join(under, pack.Manifest)
	draft[manifest] = file{append(schemaLine(manifest), m.Manifest...), 0o644}
	for name, f := range m.Files {
		draft[path.Join(under, name)] = file{f.Content, f.Mode}
	}
	return draft, err
}

// nodeName takes the first label of a host's name.
func nodeName(destination spec.Destination) string {
	written := string(destination)
	host := written[strings.LastIndexByte(written, '@')+1:]
	if parsed, err := url.Parse(written); err == nil && parsed.Scheme == "ssh" {
		host = parsed.Hostname()
	}
	name := label(strings.Split(host, ".")[0], "server")
	if resource.ParseIP(host).IsValid() || yamldoc.IsExtension(name) {
		return "server"
	}
	return name
}
