package scan

import (
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/oci/layer"
)

// packageManagers are installed outside node_modules by their own instructions.
var packageManagers = []string{"yarn", "pnpm", "npm", "corepack"}

type treeFile struct {
	name string
	node *layer.Node
}

// readFiles lists the packages that may be at any path.
func (s *collector) readFiles() {
	var files, links, executables []treeFile
	// Only a distribution whose advisories are consulted can answer for a file.
	hasAdvisories := len(s.Installed) > 0 && len(s.Uncovered) == 0
	s.tree.Walk(func(name string, node *layer.Node) {
		switch content := s.content(node); {
		case node.Kind == layer.Symlink:
			links = append(links, treeFile{name, node})
		case node.Kind == layer.Folder:
			s.checkPythonFolder(name, node)
		case len(content.Owned) > 0:
			s.markOwned(content.Owned, node.Origin.Layer, hasAdvisories)
		case content.Format == Executable || content.Format == Archive || languageFormatOf(path.Split(name)) != "":
			files = append(files, treeFile{name, node})
		}
		if node.Kind == layer.File && node.Mode&0o111 != 0 {
			executables = append(executables, treeFile{name, node})
		}
	})
	// A conda package stands for its program, and so must be listed first.
	slices.SortStableFunc(files, func(a, b treeFile) int { return s.readingOrder(a) - s.readingOrder(b) })
	for _, file := range files {
		s.readFile(file.name, file.node)
	}
	for _, link := range links {
		s.followLink(link.name)
	}
	s.dropRepeatedConda()
	s.listCommands(executables, links)
}

func (s *collector) readingOrder(file treeFile) int {
	if s.content(file.node).Format == CondaRecord {
		return 0
	}
	return 1
}

// markOwned trusts a language package only if its checksum is the listed one. For a program or a script,
// it is enough that no later layer wrote it.
func (s *collector) markOwned(files []OwnedFile, layer int, hasAdvisories bool) {
	for _, file := range files {
		node, err := s.tree.Resolve(file.Path)
		if err != nil {
			continue
		}
		content := s.content(node)
		if !content.Format.isLanguage() && node.Origin.Layer <= layer || hasAdvisories && slices.Contains(content.Checksums, file.Checksum) {
			s.owned[node] = true
		}
	}
}

func (s *collector) readFile(name string, node *layer.Node) {
	content := s.content(node)
	expected := languageFormatOf(path.Split(name))
	switch {
	case node.Kind != layer.File, len(s.Installed) > maxInstalled:
		return
	case content.Format == Executable:
		// A static program keeps the flaws of what it was built with, whoever packaged it.
	case s.owned[node] && content.Format != "":
		return
	case expected == PackageJSON && !isNodeModule(name) && !isPackageManager(name, content):
		return
	case content.Format != expected && content.Format != Archive:
		s.unreadable(name, "it is a link to a file that was not read as "+string(expected))
		return
	}
	s.listed[node.Origin] = true
	s.unreadable(name, content.Problem)
	for _, pkg := range content.Packages {
		installed := Installed{Package: pkg, Ecosystem: pkg.Kind.ecosystem(), Path: name, Layer: node.Origin.Layer + 1}
		switch pkg.Kind {
		case KindProgram:
			s.addProgram(installed, node)
		case KindConda:
			s.addConda(installed)
		default:
			s.Installed = append(s.Installed, installed)
		}
	}
	if content.Go != nil {
		s.GoPrograms[name] = content.Go
	}
	if !s.owned[node] {
		s.notes.add(content.Omission, name)
	}
}

func isPackageManager(name string, content Content) bool {
	return len(content.Packages) == 1 && slices.Contains(packageManagers, content.Packages[0].Name) && !strings.Contains(name, "/node_modules/")
}

// followLink finds the packages that are only known as such by the name of a link to them.
func (s *collector) followLink(name string) {
	if !strings.Contains(name, "/node_modules") && !isPythonFolder(name) && languageFormatOf(path.Split(name)) == "" {
		return
	}
	target, err := s.tree.Resolve(name)
	if err != nil || s.followed[target] {
		return
	}
	s.followed[target] = true
	target.Walk(name, func(name string, node *layer.Node) {
		// A workspace is the application's own code, and often has no version.
		isWorkspace := s.content(node).Format == PackageJSON && s.content(node).Problem == errNoIdentity.Error()
		if !s.listed[node.Origin] && !isWorkspace && languageFormatOf(path.Split(name)) != "" {
			s.readFile(name, node)
		}
	})
}

func isPythonFolder(name string) bool {
	return strings.HasSuffix(name, ".dist-info") || strings.HasSuffix(name, ".egg-info")
}

// checkPythonFolder notices an installed package whose description was deleted.
func (s *collector) checkPythonFolder(name string, folder *layer.Node) {
	if !strings.HasSuffix(name, ".dist-info") {
		return
	}
	if _, err := s.tree.Resolve(name + "/METADATA"); err == nil {
		return
	}
	folder.Walk(name, func(_ string, node *layer.Node) {
		if node.Kind == layer.File {
			s.unreadable(name, "it has no METADATA")
		}
	})
}
