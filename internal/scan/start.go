package scan

import (
	"path"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/scan/program"
)

// launchers start another program, and are not what an image is for.
var launchers = strings.Fields("sh bash dash ash env exec busybox tini tini-static dumb-init catatonit docker-init gosu su-exec setpriv")

// Command is an executable file, or a link to one.
type Command struct {
	Path string
	Kind CommandKind
}

// CommandKind is how much is known of an executable file. Where several share a name, the greatest counts.
type CommandKind uint8

// The kinds.
const (
	// Script is one that no package owns.
	Script CommandKind = iota + 1
	KnownCommand
	// UpstreamCommand is a server or runtime that is known only from its executable.
	UpstreamCommand
	UnidentifiedCommand
)

// listCommands goes by the files and links that the image could start.
func (s *collector) listCommands(executables, links []treeFile) {
	paths := map[*layer.Node]string{}
	for _, file := range executables {
		paths[file.node] = file.name
		s.addCommand(file.name, file.name, file.node)
	}
	for _, link := range links {
		if target, err := s.tree.Resolve(link.name); err == nil && paths[target] != "" {
			s.addCommand(link.name, paths[target], target)
		}
	}
	var plain []string
	for name, command := range s.Commands {
		if command.Kind == KnownCommand && s.GoPrograms[command.Path] == nil {
			plain = append(plain, name)
			delete(s.Commands, name)
		}
	}
	slices.Sort(plain)
	s.PlainCommands = "/" + strings.Join(plain, "/") + "/"
}

func (inv Inventory) command(name string) Command {
	if strings.Contains(inv.PlainCommands, "/"+name+"/") {
		return Command{Kind: KnownCommand}
	}
	return inv.Commands[name]
}

// addCommand notes what a file would be if the image started it under that name.
func (s *collector) addCommand(name, target string, node *layer.Node) {
	if !mayBeProgram(target) {
		return
	}
	kind := KnownCommand
	switch content := s.content(node); {
	case s.owned[node]:
	case s.isUnidentified(target, content):
		kind = UnidentifiedCommand
	case s.isUpstream(target):
		kind = UpstreamCommand
	case content.Format != Executable:
		kind = Script
	}
	if base := path.Base(name); kind > s.Commands[base].Kind {
		s.Commands[base] = Command{target, kind}
	}
}

// isUnidentified allows for a small executable, such as python3.12 or java, whose runtime was identified in a library.
func (s *collector) isUnidentified(name string, content Content) bool {
	if content.Omission != Program && content.Omission != RustProgram {
		return false
	}
	return !slices.ContainsFunc(program.InFile(name), func(p program.Program) bool { return s.identified[p.Name] })
}

func (s *collector) isUpstream(name string) bool {
	return slices.ContainsFunc(program.InFile(name), func(p program.Program) bool {
		return slices.ContainsFunc(s.Installed, func(pkg Installed) bool { return pkg.Kind == KindProgram && pkg.Name == p.Name })
	})
}

// UnidentifiedStart returns the path of the program that the image starts, if no advisory can be matched with it.
// unmatchable names further commands that the scanner in use can't match.
// Programs are looked up by name alone, since an entry point's script may change the PATH.
func (inv Inventory) UnidentifiedStart(config v1.ImageConfig, unmatchable func(Command) bool) string {
	line := strings.Join(slices.Concat(config.Entrypoint, config.Cmd), " ")
	var script string
	startsKnown := false
	for _, word := range strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(" \t\n;&|()'\"", c) }) {
		command := inv.command(path.Base(word))
		switch {
		case slices.Contains(launchers, path.Base(word)):
		case command.Kind == UnidentifiedCommand, unmatchable(command):
			return command.Path
		case command.Kind == KnownCommand, command.Kind == UpstreamCommand:
			startsKnown = true
		case command.Kind == Script && script == "":
			script = command.Path
		}
	}
	if startsKnown || !inv.hasUnidentified() {
		return ""
	}
	return script // there is no telling which program it goes on to start
}

// lacksOwnVersion reports whether a file is a Go program whose own module has advisories, and no version to match them with.
func (inv Inventory) lacksOwnVersion(name string, db *osv.Database) bool {
	built := inv.GoPrograms[name]
	return built != nil && built.UnversionedModule != "" && db.Knows(osv.Query{Ecosystem: KindGo.ecosystem(), Name: built.UnversionedModule})
}

func (inv Inventory) hasUnidentified() bool {
	for name, command := range inv.Commands {
		if command.Kind == UnidentifiedCommand && !slices.Contains(launchers, name) {
			return true
		}
	}
	return false
}
