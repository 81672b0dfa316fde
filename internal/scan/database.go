package scan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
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

const (
	dpkgStatus       = "/var/lib/dpkg/status"
	dpkgStatusFolder = "/var/lib/dpkg/status.d"
)

var (
	apkDatabases = []string{"/lib/apk/db/installed", "/usr/lib/apk/db/installed", "/var/lib/apk/db/installed"}

	// These count what a database holds, as a check on the extractors, which pass over
	// a damaged entry in silence.
	dpkgEntry        = regexp.MustCompile(`(?mi)^Package:`)
	dpkgNotInstalled = regexp.MustCompile(`(?mi)^Status:.* (not-installed|config-files)\s*$`)
	apkEntry         = regexp.MustCompile(`(?m)^P:`)
)

// The extractors' logger is global and would write to the user's terminal.
func init() { log.SetLogger(silent{}) }

func databaseFormat(name string) Format {
	switch {
	case name == dpkgStatus, path.Dir(name) == dpkgStatusFolder && path.Ext(name) != ".md5sums":
		return Dpkg
	case slices.Contains(apkDatabases, name):
		return Apk
	default:
		return ""
	}
}

func readDatabase(ctx context.Context, format Format, name string, data []byte) Content {
	var reader filesystem.Extractor = &apk.Extractor{}
	expected := len(apkEntry.FindAllIndex(data, -1))
	if format == Dpkg {
		// A package that is only half configured has its files on disk all the same.
		reader = &dpkg.Extractor{IncludeNotInstalled: true}
		expected = len(dpkgEntry.FindAllIndex(data, -1)) - len(dpkgNotInstalled.FindAllIndex(data, -1))
	}
	// The release is settled once layers have merged, so the extractor is shown none.
	noRelease := fstest.MapFS{"etc": {Mode: fs.ModeDir}}
	inventory, err := reader.Extract(ctx, &filesystem.ScanInput{FS: noRelease, Path: name[1:], Reader: bytes.NewReader(data)})
	content := Content{Format: format}
	if format == Apk {
		content.Owned = ownedMarks(Apk, string(data))
	}
	for _, found := range inventory.Packages {
		if pkg, installed := packageOf(found); installed {
			content.Packages = append(content.Packages, pkg)
		}
	}
	switch {
	case err != nil:
		content.Problem = fmt.Sprintf("%.200s", err)
	case len(content.Packages) != expected:
		content.Problem = fmt.Sprintf("only %d of its %d entries are whole", len(content.Packages), expected)
	case len(inventory.Packages) == 0 && len(bytes.TrimSpace(data)) > 0 && !dpkgNotInstalled.Match(data):
		content.Problem = "it holds no entry"
	}
	return content
}

func packageOf(found *extractor.Package) (pkg Package, installed bool) {
	pkg = Package{found.Name, found.Version, found.Name, found.Version}
	switch metadata := found.Metadata.(type) {
	case *apkmeta.Metadata:
		pkg.Source = cmp.Or(metadata.OriginName, pkg.Name)
	case *dpkgmeta.Metadata:
		pkg.Source, pkg.SourceVersion = cmp.Or(metadata.SourceName, pkg.Name), cmp.Or(metadata.SourceVersion, pkg.Version)
		return pkg, !strings.HasSuffix(metadata.Status, " not-installed") && !strings.HasSuffix(metadata.Status, " config-files")
	}
	return pkg, true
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
