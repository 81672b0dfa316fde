package scan

import (
	"crypto/md5"  //nolint:gosec // it is what dpkg lists
	"crypto/sha1" //nolint:gosec // it is what apk lists
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/scan/program"
)

var (
	libraryFolders = strings.Fields(`/usr/lib/python /usr/lib64/python /usr/libexec/platform-python /usr/share/python /opt/rh/
		/usr/share/java/ /usr/lib/java/ /usr/share/maven-repo/ /usr/lib/jvm/ /usr/lib64/jvm/
		/usr/share/nodejs/ /usr/lib/nodejs/ /usr/lib/node_modules /usr/lib64/node_modules
		/usr/lib/ruby/ /usr/lib64/ruby/ /usr/share/rubygems-integration/ /usr/share/gems/ /usr/share/php/ /usr/lib/dotnet/ /usr/lib64/dotnet/`)
	dataFolders    = strings.Fields("/usr/share/doc/ /usr/share/man/ /usr/share/locale/ /usr/share/zoneinfo/ /usr/share/icons/ /usr/include/")
	dataExtensions = strings.Fields(".so .node .ko .o .a .h .py .pyc .pm .pl .js .json .rb .go .gz .mo .bc .sql .html .txt .xml .conf")
)

// mayBeOwned reports whether a path is where distributions put language packages. One elsewhere
// is likely a vendor's own .deb or .rpm, of which the distribution's advisories say nothing.
func mayBeOwned(name string) bool {
	return slices.ContainsFunc(libraryFolders, func(folder string) bool { return strings.HasPrefix(name, folder) })
}

// mayBeProgram rules out libraries and data by their paths.
func mayBeProgram(name string) bool {
	return !slices.Contains(dataExtensions, path.Ext(name)) && !strings.Contains(path.Base(name), ".so.") &&
		!slices.ContainsFunc(dataFolders, func(folder string) bool { return strings.HasPrefix(name, folder) })
}

// isRuntimeLibrary reports whether a path is that of a library such as libjvm.so, from which a program is identified.
func isRuntimeLibrary(name string) bool {
	return strings.Contains(name, ".so") && len(program.InFile(name)) > 0
}

// own keeps a file that a distribution's package lists, if its ownership can matter.
func (x *indexer) own(content *Content, file OwnedFile) {
	if file.Path == "" {
		return
	}
	if languageFormatOf(path.Split(file.Path)) == "" {
		if !mayBeProgram(file.Path) && !isRuntimeLibrary(file.Path) {
			return
		}
		if !mayBeOwned(file.Path) { // elsewhere it may be an archive of libraries
			file.Checksum = ""
		}
	}
	x.budget -= listingBytes + len(file.Path) + len(file.Checksum)
	if x.budget >= 0 {
		content.Owned = append(content.Owned, file)
	}
}

func (x *indexer) readMD5Sums(content *Content, file *io.SectionReader) error {
	// Debian and Ubuntu don't use this folder, but NodeSource's packages for them do.
	const vendorsNodeModules = "usr/lib/node_modules/"
	return x.eachLine(file, func(line string) {
		if checksum, name, found := strings.Cut(line, "  "); found && !strings.HasPrefix(name, vendorsNodeModules) {
			x.own(content, OwnedFile{path.Clean("/" + name), checksum})
		}
	})
}

// apkFiles follows the lines of apk's database that name a folder, a file and its checksum.
type apkFiles struct {
	folder, name string
}

// next returns a file once its checksum has come, and otherwise nothing.
func (a *apkFiles) next(line string) OwnedFile {
	switch key, value, _ := strings.Cut(line, ":"); key {
	case "F":
		a.folder = value
	case "R":
		a.name = value
	case "Z":
		if checksum, err := base64.StdEncoding.DecodeString(value[min(len(value), len("Q1")):]); err == nil {
			return OwnedFile{path.Join("/", a.folder, a.name), hex.EncodeToString(checksum)}
		}
	}
	return OwnedFile{}
}

// checksums tell a distribution's file from one that took its place.
type checksums []hash.Hash

func newChecksums() checksums {
	return checksums{md5.New(), sha1.New(), sha256.New()} //nolint:gosec // the distributions chose them
}

func (c checksums) Write(p []byte) (int, error) {
	for _, sum := range c {
		if _, err := sum.Write(p); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (c checksums) hex() []string {
	texts := make([]string, len(c))
	for i, sum := range c {
		texts[i] = hex.EncodeToString(sum.Sum(nil))
	}
	return texts
}
