package scan

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/scan/rpmdb"
)

func (x *indexer) readRPM(content *Content, file *io.SectionReader) error {
	defer func() { inferSourceEpochs(content.Packages) }()
	return rpmdb.Read(file, func(found rpmdb.Package) error {
		if found.Name == "gpg-pubkey" { // a trusted key is kept as if it were a package
			return nil
		}
		pkg := rpmPackage(found.Name, found.Epoch, found.Version+"-"+found.Release, found.SourceRPM)
		pkg.Architecture = found.Architecture
		pkg.Module = found.Module
		x.add(content, pkg)
		for name, checksum := range found.Files() {
			x.own(content, OwnedFile{name, checksum})
		}
		return x.failure()
	})
}

// readRPMManifest reads the table that Azure Linux's distroless images have instead of a database.
func (x *indexer) readRPMManifest(content *Content, file *io.SectionReader) error {
	const name, version, architecture, epoch, source, columns = 0, 1, 7, 8, 9, 10
	damaged := 0
	err := x.eachLine(file, func(line string) {
		row := strings.SplitN(line, "\t", columns+1)
		if line == "" || row[name] == "gpg-pubkey" {
			return
		}
		if len(row) != columns || row[name] == "" || row[version] == "" {
			damaged++
			return
		}
		number, err := strconv.ParseUint(row[epoch], 10, 32)
		if err != nil {
			damaged++
			return
		}
		pkg := rpmPackage(row[name], uint32(number), row[version], row[source])
		pkg.Architecture = row[architecture]
		x.add(content, pkg)
	})
	inferSourceEpochs(content.Packages)
	if err == nil && damaged > 0 {
		return fmt.Errorf("only %d of its %d entries are whole", len(content.Packages), len(content.Packages)+damaged)
	}
	return err
}

// checkRPMLog refuses a write-ahead log that holds more than its header.
func checkRPMLog(file *io.SectionReader) error {
	const headerBytes = 32
	if file.Size() > headerBytes {
		return errors.New("it holds changes that were never written to the RPM database")
	}
	return nil
}

func rpmPackage(name string, epoch uint32, version, sourceRPM string) Package {
	pkg := newPackage(KindRPM, name, version)
	pkg.Version = withEpoch(uint64(epoch), version)
	source := strings.TrimSuffix(strings.TrimSuffix(sourceRPM, ".src.rpm"), ".nosrc.rpm")
	release := strings.LastIndexByte(source, '-')
	if end := strings.LastIndexByte(source[:max(release, 0)], '-'); end > 0 {
		pkg.Source = source[:end]
		pkg.SourceVersion = source[end+1:]
	}
	return pkg
}

func withEpoch(epoch uint64, version string) string {
	if epoch == 0 {
		return version
	}
	return strconv.FormatUint(epoch, 10) + ":" + version
}

// SplitEpoch separates a version's epoch, which is 0 if it has none, from the rest.
func SplitEpoch(version string) (epoch uint64, rest string) {
	before, after, found := strings.Cut(version, ":")
	if epoch, err := strconv.ParseUint(before, 10, 32); found && err == nil {
		return epoch, after
	}
	return 0, version
}

// inferSourceEpochs gives each source the epoch that its file name lacks. A subpackage may have
// its own, so it is taken from the packages most like the source: by name, then by version.
// Among equals the lowest wins, which can only add findings.
func inferSourceEpochs(packages []Package) {
	type source struct{ name, version string }
	type candidate struct {
		similarity int
		epoch      uint64
	}
	best := map[source]candidate{}
	for _, pkg := range packages {
		epoch, version := SplitEpoch(pkg.Version)
		w := candidate{1, epoch}
		key := source{pkg.Source, pkg.SourceVersion}
		if version == pkg.SourceVersion {
			w.similarity++
			if pkg.Name == pkg.Source {
				w.similarity++
			}
		}
		if known := best[key]; w.similarity > known.similarity || w.similarity == known.similarity && w.epoch < known.epoch {
			best[key] = w
		}
	}
	for i, pkg := range packages {
		packages[i].SourceVersion = withEpoch(best[source{pkg.Source, pkg.SourceVersion}].epoch, pkg.SourceVersion)
	}
}
