package change

import (
	"io"
	"strings"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
)

// isShared reports whether Outfit keeps lines of its own in a file that a module may write too.
// Those lines are hidden from whoever reads the file, and added for whoever writes it.
func isShared(p resource.Path) bool { return p == resource.HostsPath }

func withoutOwnLines(_ resource.Path, text string) string { return host.ParseHosts(text).Rest }

func (n *Node) withOwnLines(p resource.Path, text string) string {
	if p != resource.HostsPath {
		return text
	}
	present, _ := n.NodeHosts() // if it can't be read, the names show as drift
	return host.ParseHosts(text).With(present.Block)
}

// Read implements machine.Reader.
func (n *Node) Read(p resource.Path, use func(io.Reader) error) error {
	if !isShared(p) {
		return n.Host.Read(p, use)
	}
	return n.Host.Read(p, func(content io.Reader) error {
		text, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return use(strings.NewReader(withoutOwnLines(p, string(text))))
	})
}

func (s *Step) writeFile(p resource.Path, content io.Reader, metadata host.FileMetadata) error {
	disk := s.node.Host
	if !isShared(p) {
		return disk.WriteFileWith(p, content, metadata)
	}
	declared, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	text := s.node.withOwnLines(p, string(declared))
	err = disk.WriteFileWith(p, strings.NewReader(text), metadata)
	if host.IsMounted(err) {
		return host.OverwriteText(disk.Real(string(p)), text, metadata.Mode)
	}
	return err
}
