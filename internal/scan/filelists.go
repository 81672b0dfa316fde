package scan

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/scan/rpmdb"
)

const dpkgInfo = "/var/lib/dpkg/info/"

// ListsFiles reports whether a file may say which files a package owns.
func ListsFiles(name string) bool {
	return slices.Contains([]Format{Apk, RPM, FileList}, formatOf(name)) ||
		strings.HasPrefix(name, dpkgInfo) && path.Ext(name) == ".list" || strings.HasSuffix(name, ".dist-info/RECORD") ||
		strings.HasSuffix(name, ".egg-info/installed-files.txt") || isPythonFolder(path.Dir(name)) && path.Base(name) == "top_level.txt"
}

// fileLists reads which files a distribution's packages own. The index keeps only a few of them.
type fileLists struct {
	Donor
	// read has each apk or RPM database, by its path and then the package's name.
	read map[string]map[string][]string
}

func newFileLists(d Donor) *fileLists { return &fileLists{d, map[string]map[string][]string{}} }

// open returns nil if there is no such file.
func (d Donor) open(name string) (*io.SectionReader, error) {
	if node, err := d.Tree.Resolve(name); err == nil && node.Kind == layer.File {
		return d.Read(node.Origin)
	}
	return nil, nil //nolint:nilnil // the callers look for several
}

func (l *fileLists) of(pkg Installed) (files []string, listed bool, err error) {
	switch formatOf(pkg.Path) {
	case Dpkg:
		return l.ofDeb(pkg)
	case Apk, RPM:
		if l.read[pkg.Path] == nil {
			l.read[pkg.Path], err = l.readDatabase(pkg.Path)
		}
		return l.read[pkg.Path][pkg.Name], len(l.read[pkg.Path]) > 0, err
	default:
		return nil, false, nil
	}
}

func (l *fileLists) ofDeb(pkg Installed) (files []string, listed bool, _ error) {
	plain, qualified := dpkgInfo+pkg.Name, dpkgInfo+pkg.Name+":"+pkg.Architecture
	for _, name := range []string{qualified + ".list", plain + ".list", qualified + ".md5sums", plain + ".md5sums", pkg.Path + ".md5sums"} {
		list, err := l.open(name)
		if err != nil {
			return nil, false, err
		} else if list == nil {
			continue
		}
		lines := bufio.NewScanner(list)
		for lines.Scan() {
			file := lines.Text()
			if path.Ext(name) == ".md5sums" {
				_, file, _ = strings.Cut(file, "  ")
			}
			files = append(files, "/"+file)
		}
		return files, true, lines.Err()
	}
	return nil, false, nil
}

func (l *fileLists) readDatabase(name string) (map[string][]string, error) {
	owned := map[string][]string{}
	database, err := l.open(name)
	if err != nil || database == nil {
		return owned, err
	} else if formatOf(name) == RPM {
		return owned, rpmdb.Read(database, func(pkg rpmdb.Package) error {
			for file := range pkg.Files() {
				owned[pkg.Name] = append(owned[pkg.Name], file)
			}
			return nil
		})
	}
	lines := bufio.NewScanner(database)
	pkg := ""
	folder := ""
	lines.Buffer(nil, maxMetadataBytes)
	for lines.Scan() {
		switch key, value, _ := strings.Cut(lines.Text(), ":"); key {
		case "P":
			pkg, folder = value, ""
		case "F":
			folder = value
		case "R":
			owned[pkg] = append(owned[pkg], path.Join("/", folder, value))
		}
	}
	return owned, lines.Err()
}

// filesOfLibrary returns those of a language's package.
func (d Donor) filesOfLibrary(pkg Installed) ([]string, error) {
	switch folder := path.Dir(pkg.Path); languageFormatOf(path.Split(pkg.Path)) {
	case PackageJSON:
		return slices.DeleteFunc(d.under(folder), func(name string) bool { return strings.Contains(name[len(folder):], "/node_modules/") }), nil
	case PythonMetadata:
		return d.filesOfPython(pkg)
	default:
		return []string{pkg.Path}, nil
	}
}

// siteOf returns the folder that a Python package's description says it is installed in.
func siteOf(description string) string {
	if isPythonFolder(description) {
		return path.Dir(description)
	}
	return path.Dir(path.Dir(description))
}

// filesOfPython goes by the best list that the package has. With none, and no module of its name, any file may be its.
func (d Donor) filesOfPython(pkg Installed) (files []string, _ error) {
	folder := path.Dir(pkg.Path)
	site := siteOf(pkg.Path)
	for _, list := range [][2]string{{"RECORD", site}, {"installed-files.txt", folder}} {
		if record, err := d.open(path.Join(folder, list[0])); err != nil {
			return nil, err
		} else if record != nil {
			return recordedFiles(list[1], record)
		}
	}
	modules := []string{path.Join(site, strings.ReplaceAll(strings.ToLower(pkg.Name), "-", "_"))}
	named, err := d.open(path.Join(folder, "top_level.txt"))
	if named != nil {
		modules, err = recordedFiles(site, named)
	}
	for _, module := range modules {
		files = slices.Concat(files, d.under(module), d.under(module+".py"))
	}
	if len(files) == 0 {
		files = d.under(site)
	}
	return files, err
}

func (d Donor) under(folder string) (files []string) {
	if node, err := d.Tree.Resolve(folder); err == nil {
		node.Walk(folder, func(name string, _ *layer.Node) { files = append(files, name) })
	}
	return files
}

func recordedFiles(site string, record io.Reader) (files []string, _ error) {
	rows := csv.NewReader(record)
	rows.FieldsPerRecord = -1
	rows.LazyQuotes = true
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		} else if !path.IsAbs(row[0]) {
			row[0] = path.Join(site, row[0])
		}
		files = append(files, row[0])
	}
}
