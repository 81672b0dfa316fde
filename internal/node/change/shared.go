package change

import (
	"io"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// isShared reports whether Outfit keeps lines of its own in a file that a module may write too.
// Those lines are hidden from whoever reads the file, and added for whoever writes it.
func isShared(p resource.Path) bool { return p == resource.HostsPath || p == machine.NftablesConfig }

func withoutOwnLines(p resource.Path, text string) string {
	if p == machine.NftablesConfig {
		return host.WithoutFilterInclude(text)
	}
	return host.ParseHosts(text).Rest
}

func (n *Node) withOwnLines(p resource.Path, text string) string {
	switch {
	case p == resource.HostsPath:
		present, _ := n.NodeHosts() // if it can't be read, the names show as drift
		return host.ParseHosts(text).With(present.Block)
	case p == machine.NftablesConfig && slices.ContainsFunc(n.Record.Resources(), resource.Is[*resource.Filter]):
		return host.WithFilterInclude(text)
	default:
		return text
	}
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
