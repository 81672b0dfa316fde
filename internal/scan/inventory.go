package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan/program"
)

// maxGaps is how many are listed. One more says that there are others.
const maxGaps = 20

// maxInstalled bounds an inventory, which links to one archive could otherwise multiply.
const maxInstalled = 200_000

// Inventory is the packages in one platform's final file system.
type Inventory struct {
	Release   Release
	Installed []Installed
	// Uncovered are the packages that no feed has advisories for. They have no Ecosystem.
	// There is a gap for a distribution's, and a note for conda's.
	Uncovered []Installed
	// Gaps are the reasons why there may be more.
	Gaps []string
	// Unreadable are the gaps that are about a damaged file, and so hold for any scanner.
	Unreadable []string
	// NotCovered notes the software that is known to be there and that no verdict speaks for.
	NotCovered []string
	// Superseded are the paths of the identified programs that a copied package stands for.
	Superseded []string
	// GoPrograms are by their paths.
	GoPrograms map[string]*GoProgram
	// Commands are what the image could start, by their files' names, except for those in PlainCommands.
	Commands map[string]Command
	// PlainCommands are the names, each between slashes, of the hundreds that are known and aren't Go programs.
	PlainCommands string
}

// Installed is a package and the file that records it.
type Installed struct {
	Package
	Ecosystem, Path string
	// Layer is the number of the one that brought it, from 1.
	Layer int
	// Donated means that only some of its files are here, copied from an image of the release Donor.
	Donated bool
	Donor   Release
}

// ReleaseOf returns the release that a package was built for.
func (inv Inventory) ReleaseOf(pkg Installed) Release {
	if pkg.Donated {
		return pkg.Donor
	}
	return inv.Release
}

// Ecosystems returns, sorted, those whose advisories the inventory needs.
func (inv Inventory) Ecosystems() []string {
	var ecosystems []string
	for i := range inv.Installed {
		if ecosystem := inv.Installed[i].Ecosystem; !slices.Contains(ecosystems, ecosystem) {
			ecosystems = append(ecosystems, ecosystem)
		}
	}
	slices.Sort(ecosystems)
	return ecosystems
}

type collector struct {
	Inventory
	layers []*Index
	tree   *layer.Tree
	// listed are the files whose packages have been taken.
	listed map[layer.Origin]bool
	// owned are the files that are as a distribution's package installed them.
	owned map[*layer.Node]bool
	// followed are the targets of the links that have been looked through.
	followed map[*layer.Node]bool
	// identified are the names of the servers and runtimes that were recognised, whoever owns them.
	identified map[string]bool
	notes      notes
}

// Merge returns the file system of layers, lowest first.
func Merge(layers []*Index) (*layer.Tree, error) {
	entries := make([][]layer.Entry, len(layers))
	for i, layer := range layers {
		entries[i] = layer.Entries
	}
	return layer.Merge(entries)
}

// NewInventory merges layers, lowest first, and lists what is left.
func NewInventory(layers []*Index) (Inventory, error) {
	tree, err := Merge(layers)
	if err != nil {
		return Inventory{}, err
	}
	s := &collector{
		Inventory:  Inventory{GoPrograms: map[string]*GoProgram{}, Commands: map[string]Command{}},
		layers:     layers,
		tree:       tree,
		listed:     map[layer.Origin]bool{},
		owned:      map[*layer.Node]bool{},
		followed:   map[*layer.Node]bool{},
		identified: map[string]bool{},
		notes:      notes{},
	}
	s.Release = s.release()
	s.readDatabases()
	s.readFiles()
	if len(s.Installed) > maxInstalled {
		return Inventory{}, errors.New("it holds more than the limit of 200,000 packages")
	}
	s.NotCovered = s.notes.sentences()
	return s.Inventory, nil
}

func (s *collector) content(node *layer.Node) Content {
	if node.Kind != layer.File {
		return Content{}
	}
	if content := s.layers[node.Origin.Layer].Files[node.Origin.Index]; content != nil {
		return *content
	}
	return Content{}
}

func (s *collector) release() Release {
	for _, name := range releaseFiles {
		if node, err := s.tree.Resolve(name); err == nil && node.Kind == layer.File {
			return s.content(node).Release
		}
	}
	return Release{}
}

func (s *collector) readDatabases() {
	names := append([]string{dpkgStatus}, apkDatabases...)
	if folder, err := s.tree.Resolve(dpkgStatusFolder); err == nil {
		folder.Walk(dpkgStatusFolder, func(name string, _ *layer.Node) {
			if formatOf(name) == Dpkg {
				names = append(names, name)
			}
		})
	}
	for _, folder := range rpmFolders {
		for _, file := range rpmFiles {
			names = append(names, folder+file)
		}
	}
	known := map[build]bool{}
	layers := s.firstLayers()
	for _, name := range append(names, rpmManifest, chiselManifest) {
		for _, pkg := range s.readDatabase(name) {
			// An image may have both a database and a manifest made from it.
			if known[buildOf(pkg)] && (pkg.Kind == KindRPM || name == chiselManifest) {
				continue
			}
			known[buildOf(pkg)] = true
			s.addDistributed(Installed{Package: pkg, Path: name, Layer: layers[buildOf(pkg)]})
		}
	}
	if len(s.Installed) == 0 && len(s.Gaps) == 0 && s.Release.ID != "" {
		s.gap(fmt.Sprintf("it is based on %s, but has no package database that the scanner reads", s.Release.ID))
	}
}

// build is one build of a distribution's package.
type build struct{ name, version, architecture string }

func buildOf(pkg Package) build { return build{pkg.Name, pkg.Version, pkg.Architecture} }

// firstLayers returns the number of the first layer whose database lists each build.
// Every layer that installs anything writes the whole database again.
func (s *collector) firstLayers() map[build]int {
	first := map[build]int{}
	for i, index := range slices.Backward(s.layers) {
		for _, content := range index.Files {
			if !slices.Contains(databaseFormats, content.Format) {
				continue
			}
			for _, pkg := range content.Packages {
				first[buildOf(pkg)] = i + 1
			}
		}
	}
	return first
}

func (s *collector) readDatabase(name string) []Package {
	node, err := s.tree.Resolve(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || s.content(node).Format != formatOf(name) {
		s.unreadable(name, "it is not a package database")
		return nil
	}
	if s.listed[node.Origin] {
		return nil
	}
	s.listed[node.Origin] = true
	s.unreadable(name, s.content(node).Problem)
	return s.content(node).Packages
}

func (s *collector) addDistributed(pkg Installed) {
	var err error
	pkg.Ecosystem, err = s.Release.ecosystemOf(pkg.Package)
	if err != nil {
		s.gap(err.Error())
		s.Uncovered = append(s.Uncovered, pkg)
		return
	}
	if pkg.isFromVendor() && pkg.Ecosystem != program.Ecosystem {
		s.notes.add(VendorPackage, pkg.Name)
	}
	s.Installed = append(s.Installed, pkg)
}

// unreadable records a file's problem, if it has one.
func (s *collector) unreadable(name, problem string) {
	if before := len(s.Gaps); problem != "" {
		s.gap(name + " can't be read: " + problem)
		s.Unreadable = append(s.Unreadable, s.Gaps[before:]...)
	}
}

func (s *collector) gap(reason string) {
	if len(s.Gaps) > maxGaps || slices.Contains(s.Gaps, reason) {
		return
	}
	if len(s.Gaps) == maxGaps {
		reason = "further files can't be read"
	}
	s.Gaps = append(s.Gaps, reason)
}
