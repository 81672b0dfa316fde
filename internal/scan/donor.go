package scan

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci/layer"
)

// systemFolders are where a file is taken for a distribution's when its records don't say.
var systemFolders = strings.Fields("/bin/ /sbin/ /lib/ /lib64/ /usr/bin/ /usr/sbin/ /usr/lib/ /usr/lib64/ /usr/libexec/")

// tracedFormats describe the libraries whose files are traced when they are copied without their description.
var tracedFormats = []Format{PythonMetadata, PythonEgg, PackageJSON, YarnArchive, JavaArchive, PomProperties}

// Donor is an image or archive that files are copied from.
type Donor struct {
	Layers    []v1.Descriptor
	Indexes   []*Index
	Tree      *layer.Tree
	Inventory Inventory
	// Read returns a file's content. It is asked for those of which ListsFiles is true, or that such a path leads to.
	Read func(layer.Origin) (*io.SectionReader, error)
}

// tracer is some of a donor's files, each with the path that it goes to.
type tracer struct {
	Donor
	dests  map[layer.Origin]string
	traced CopiedPackages
}

// Trace returns the packages that own the files, unless a scan of the copies would find them.
func (d Donor) Trace(dests map[layer.Origin]string) (CopiedPackages, error) {
	t := &tracer{Donor: d, dests: dests}
	if err := t.traceDistribution(); err != nil {
		return CopiedPackages{}, err
	}
	for _, pkg := range d.Inventory.Installed {
		if !pkg.Kind.isOSPackage() && !t.isFoundWhenCopied(pkg) {
			files, err := t.filesOfLibrary(pkg)
			if err != nil {
				return CopiedPackages{}, err
			}
			t.traced.add(copiedPackageOf(pkg.Package, Release{}), t.copied(files))
		}
	}
	t.noteUnreadLibraries()
	t.inherit()
	return t.traced, nil
}

// copied returns where those of the donor's paths go that are copied.
func (d *tracer) copied(names []string) (dests []string) {
	for _, name := range names {
		if node := d.Tree.Lookup(name); node != nil && node.Kind == layer.File && d.dests[node.Origin] != "" {
			dests = append(dests, d.dests[node.Origin])
		}
	}
	return dests
}

func (d *tracer) pathOf(origin layer.Origin) string {
	return d.Indexes[origin.Layer].Entries[origin.Index].Path
}

func (d *tracer) traceDistribution() error {
	packages := slices.DeleteFunc(slices.Concat(d.Inventory.Installed, d.Inventory.Uncovered), func(pkg Installed) bool { return !pkg.Kind.isOSPackage() })
	if len(packages) > 0 && !d.mayBeFromOSPackage(packages) {
		return nil
	}
	lists := newFileLists(d.Donor)
	owned := map[string]bool{}
	unlisted := []Installed{}
	for _, pkg := range packages {
		files, listed, err := lists.of(pkg)
		if err != nil {
			return fmt.Errorf("reading which files %s owns: %w", pkg.Name, err)
		} else if !listed {
			unlisted = append(unlisted, pkg)
		}
		dests := d.copied(files)
		for _, dest := range dests {
			owned[dest] = true
		}
		d.traced.add(copiedPackageOf(pkg.Package, d.Inventory.Release), dests)
	}
	// Any package that doesn't list its files may own one that no other does.
	unowned := d.inSystemFolders(owned)
	for _, pkg := range unlisted {
		d.traced.add(copiedPackageOf(pkg.Package, d.Inventory.Release), unowned)
	}
	if gap := d.databaseGap(len(packages)); gap != "" && len(unowned) > 0 {
		d.traced.Gaps = append(d.traced.Gaps, fmt.Sprintf("there is no telling which package of its donor owns %s: %s", slices.Min(unowned), gap))
	}
	return nil
}

func (d *tracer) inSystemFolders(except map[string]bool) (dests []string) {
	for origin, dest := range d.dests {
		if !except[dest] && slices.ContainsFunc(systemFolders, func(folder string) bool { return strings.HasPrefix(d.pathOf(origin), folder) }) {
			dests = append(dests, dest)
		}
	}
	return dests
}

// mayBeFromOSPackage is false if every file has a new name, and was added after the last OS package.
// That is usual, and spares unpacking the donor's own base.
func (d *tracer) mayBeFromOSPackage(packages []Installed) bool {
	last := 0
	names := map[string]bool{}
	for _, pkg := range packages {
		if database, err := d.Tree.Resolve(pkg.Path); err == nil {
			last = max(last, database.Origin.Layer)
		}
	}
	for origin := range d.dests {
		names[path.Base(d.pathOf(origin))] = true
		if origin.Layer <= last {
			return true
		}
	}
	return slices.ContainsFunc(d.Indexes[:last+1], func(index *Index) bool {
		return slices.ContainsFunc(index.Entries, func(entry layer.Entry) bool { return names[path.Base(entry.Path)] })
	})
}

func (d *tracer) databaseGap(packages int) string {
	for _, gap := range d.Inventory.Unreadable {
		if name, _, _ := strings.Cut(gap, " "); formatOf(name) != "" && !formatOf(name).isLanguage() {
			return gap
		}
	}
	if id := d.Inventory.Release.ID; id != "" && packages == 0 {
		return fmt.Sprintf("it is based on %s, but has no package database that the scanner reads", id)
	}
	return ""
}

// noteUnreadLibraries adds a gap for a copied file that a damaged description may be about.
func (d *tracer) noteUnreadLibraries() {
	for _, gap := range d.Inventory.Unreadable {
		about, _, _ := strings.Cut(gap, " can't be read: ")
		switch format := formatOf(about); {
		case format == PythonMetadata || isPythonFolder(about):
			about = siteOf(about)
		case format == PackageJSON:
			about = path.Dir(about)
		case !slices.Contains(tracedFormats, format):
			continue
		}
		if dests := d.copied(d.under(about)); len(dests) > 0 {
			d.traced.Gaps = append(d.traced.Gaps, fmt.Sprintf("there is no telling which package of its donor owns %s: %s", slices.Min(dests), gap))
		}
	}
}

// isFoundWhenCopied reports whether a language's package is found wherever its files go.
func (d *tracer) isFoundWhenCopied(pkg Installed) bool {
	record, err := d.Tree.Resolve(pkg.Path)
	if err != nil || !slices.Contains(tracedFormats, formatOf(pkg.Path)) {
		return true
	}
	dest := d.dests[record.Origin]
	return dest != "" && languageFormatOf(path.Split(dest)) == languageFormatOf(path.Split(pkg.Path)) && (pkg.Kind != KindNpm || isNodeModule(dest))
}

// inherit passes on what the donor's own layers' annotations record.
func (d *tracer) inherit() {
	byLayer := map[int][]string{}
	for origin, dest := range d.dests {
		byLayer[origin.Layer] = append(byLayer[origin.Layer], dest)
	}
	for _, layer := range slices.Sorted(maps.Keys(byLayer)) {
		earlier := copiedPackagesOf(d.Layers[layer])
		d.traced.Gaps = append(d.traced.Gaps, earlier.Gaps...)
		for _, pkg := range earlier.Packages {
			if pkg.More { // any file of the layer may be one of those that aren't listed
				d.traced.add(pkg, byLayer[layer])
			} else {
				d.traced.add(pkg, d.copied(pkg.Files))
			}
		}
	}
	slices.SortStableFunc(d.traced.Packages, func(a, b CopiedPackage) int { return cmp.Compare(a.Name, b.Name) })
}
