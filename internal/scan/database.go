package scan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/google/osv-scalibr/extractor"
	"github.com/google/osv-scalibr/extractor/filesystem"
	"github.com/google/osv-scalibr/extractor/filesystem/os/apk"
	apkmeta "github.com/google/osv-scalibr/extractor/filesystem/os/apk/metadata"
	"github.com/google/osv-scalibr/extractor/filesystem/os/dpkg"
	dpkgmeta "github.com/google/osv-scalibr/extractor/filesystem/os/dpkg/metadata"
	"github.com/google/osv-scalibr/log"
)

const maxDatabaseEntries = 100_000

// The extractors' logger is global and would write to the user's terminal.
func init() { log.SetLogger(silent{}) }

// entryCount counts what a database holds, as a check on the extractors, which pass over a
// damaged entry in silence.
type entryCount struct {
	entries, removed int
	hasText          bool
}

func (c *entryCount) count(format Format, line string) {
	c.hasText = c.hasText || strings.TrimSpace(line) != ""
	switch key, value, _ := strings.Cut(line, ":"); {
	case format == Apk && key == "P", format == Dpkg && strings.EqualFold(key, "Package"):
		c.entries++
	case format == Dpkg && strings.EqualFold(key, "Status") && isRemoved(value):
		c.removed++
	}
}

func isRemoved(status string) bool {
	status = strings.TrimSpace(status)
	return strings.HasSuffix(status, " not-installed") || strings.HasSuffix(status, " config-files")
}

func (x *indexer) readDatabase(content *Content, name string, file *io.SectionReader) error {
	var counted entryCount
	var files apkFiles
	if err := x.eachLine(file, func(line string) {
		counted.count(content.Format, line)
		if content.Format == Apk {
			x.own(content, files.next(line))
		}
	}); err != nil {
		return err
	}
	if counted.entries > maxDatabaseEntries {
		return errors.New("it has more than the limit of 100,000 entries")
	}
	var reader filesystem.Extractor = &apk.Extractor{}
	if content.Format == Dpkg {
		// A package that is only half configured has its files on disk all the same.
		reader = &dpkg.Extractor{IncludeNotInstalled: true}
	}
	// The release is settled once layers have merged, so the extractor is shown none.
	noRelease := fstest.MapFS{"etc": {Mode: fs.ModeDir}}
	inventory, err := reader.Extract(x.ctx, &filesystem.ScanInput{FS: noRelease, Path: name[1:], Reader: file})
	for _, found := range inventory.Packages {
		if pkg, installed := packageOf(found); installed {
			x.add(content, pkg)
		}
	}
	switch expected := counted.entries - counted.removed; {
	case err != nil:
		return err
	case len(content.Packages) != expected:
		return fmt.Errorf("only %d of its %d entries are whole", len(content.Packages), expected)
	case counted.entries == 0 && counted.hasText:
		return errors.New("it holds no entry")
	default:
		return nil
	}
}

func packageOf(found *extractor.Package) (pkg Package, installed bool) {
	switch metadata := found.Metadata.(type) {
	case *apkmeta.Metadata:
		pkg = newPackage(KindApk, found.Name, found.Version)
		pkg.Source = cmp.Or(metadata.OriginName, pkg.Name)
		pkg.Architecture = metadata.Architecture
		pkg.VendorMaintains = vendorMaintainer.MatchString(metadata.Maintainer)
		return pkg, true
	case *dpkgmeta.Metadata:
		pkg = newPackage(KindDeb, found.Name, found.Version)
		pkg.Source = cmp.Or(metadata.SourceName, pkg.Name)
		pkg.SourceVersion = cmp.Or(metadata.SourceVersion, pkg.Version)
		pkg.Architecture = metadata.Architecture
		pkg.VendorMaintains = vendorMaintainer.MatchString(metadata.Maintainer)
		return pkg, !isRemoved(metadata.Status)
	default:
		return pkg, false
	}
}

type silent struct{}

func (silent) Errorf(string, ...any) {}
func (silent) Error(...any)          {}
func (silent) Warnf(string, ...any)  {}
func (silent) Warn(...any)           {}
func (silent) Infof(string, ...any)  {}
func (silent) Info(...any)           {}
func (silent) Debugf(string, ...any) {}
func (silent) Debug(...any)          {}
