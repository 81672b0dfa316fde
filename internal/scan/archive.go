package scan

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"
)

// Limits on an archive, with all that is nested in it.
const (
	maxNesting        = 4
	maxUnpackedBytes  = 4 << 30
	maxDirectoryBytes = 32 << 20
	// Each member costs at least this, so that countless empty ones reach the limit too.
	memberBytes = 1 << 10
)

var (
	errTooDeep      = errors.New("its archives are nested past the limit of 4 deep")
	errBomb         = errors.New("it unpacks to more than the limit of 4 GiB")
	errLongContents = errors.New("its table of contents is larger than the limit of 32 MiB")
)

// limitedReaderAt stops a library that would keep in memory all that it reads.
type limitedReaderAt struct {
	io.ReaderAt
	left int64
}

func (r *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	r.left -= int64(len(p))
	if r.left < 0 {
		return 0, errLongContents
	}
	return r.ReaderAt.ReadAt(p, offset)
}

const (
	zipMagic = "PK\x03\x04"
	// maxScriptBytes is how long a start script before a zip may be, as in a .pex, a .pyz or an executable jar.
	maxScriptBytes = 256 << 10
)

// plainExtensions are those of the members that archives of code mostly hold, and that aren't archives themselves.
var plainExtensions = append(strings.Fields(".class .java .properties .kotlin_module .png .css .md .ts .map"), dataExtensions...)

// mayStartArchive takes a file's first four bytes.
func mayStartArchive(start string) bool { return start == zipMagic || strings.HasPrefix(start, "#!") }

// readArchive reads a zip of packages. It goes on past a damaged member, so that a waiver for
// the damage hides no finding.
func (x *indexer) readArchive(content *Content, name string, file *io.SectionReader, depth int) error {
	format := languageFormatOf(path.Split(name))
	if file.Size() == 0 {
		return nil
	}
	if !format.isArchive() {
		if isZip, err := x.containsMarker(file, span{0, maxScriptBytes}, zipMagic); !isZip {
			return err
		}
	}
	archive, err := openZip(file)
	switch {
	case err == nil:
	case format.isArchive(), isApplicationArchive(name), errors.Is(err, errLongContents):
		return err
	default: // images carry broken zips as test data, and nothing could load a library from one
		content.Omission = ClosedArchive
		return nil
	}
	var problem error
	var described []Package
	isJar := format == JavaArchive
	for _, member := range archive.File {
		before := len(content.Packages)
		memberFormat, err := x.readMember(content, file, member, depth)
		if memberFormat == PomProperties {
			described = append(described, content.Packages[before:]...)
		}
		if err != nil {
			problem = cmp.Or(problem, fmt.Errorf("%.80s: %w", path.Base(member.Name), err))
		}
		if x.unpackable < 0 || x.failure() != nil {
			return errBomb
		}
		isJar = isJar || !format.isArchive() && member.Name == jarManifest
	}
	switch {
	case isJar:
		return cmp.Or(problem, x.identifyJar(content, name, archive, described))
	case format.isArchive() && len(content.Packages) == 0:
		return cmp.Or(problem, errNoIdentity)
	default:
		return problem
	}
}

// isApplicationArchive reports whether a name says that the file holds code, so that damage to it matters.
func isApplicationArchive(name string) bool {
	return slices.Contains([]string{".nar", ".pex", ".pyz"}, strings.ToLower(path.Ext(name)))
}

func openZip(file *io.SectionReader) (*zip.Reader, error) {
	limited := &limitedReaderAt{file, maxDirectoryBytes}
	archive, err := zip.NewReader(limited, file.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, err
	}
	limited.left = math.MaxInt64
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader)
	return archive, nil
}

// formatOfMember returns "" for a member that says nothing of packages.
func (x *indexer) formatOfMember(content *Content, member *zip.File) Format {
	const encryptedFlag = 1
	name := "/" + member.Name
	format := languageFormatOf(path.Split(name))
	// A Java archive's resources, such as a web page's scripts, aren't libraries that it runs.
	isJava := format == JavaArchive || format == PomProperties
	switch {
	case member.Flags&encryptedFlag != 0 && content.Format == Archive:
		content.Omission = ClosedArchive
		return ""
	case format == PackageJSON && !isNodeModule(name), format != "" && !isJava && content.Format == JavaArchive:
		return ""
	case format != "", member.UncompressedSize64 == 0, slices.Contains(plainExtensions, path.Ext(name)), isSeedWheel(name):
		return format
	}
	r, err := member.Open()
	if err != nil {
		return ""
	}
	defer r.Close()
	start := make([]byte, len(zipMagic))
	if _, err := io.ReadFull(r, start); err != nil || !mayStartArchive(string(start)) {
		return ""
	}
	return Archive
}

func (x *indexer) readMember(content *Content, file *io.SectionReader, member *zip.File, depth int) (Format, error) {
	x.unpackable -= memberBytes
	format := x.formatOfMember(content, member)
	if format == "" {
		return "", nil
	}
	size := int64(min(member.UncompressedSize64, maxUnpackedBytes+1))            //nolint:gosec // it is capped
	x.unpackable -= size + int64(min(member.CompressedSize64, maxUnpackedBytes)) //nolint:gosec // so is this
	if x.unpackable < 0 {
		return format, errBomb
	}
	if format.isArchive() {
		return format, x.readNested(content, file, member, size, depth+1)
	}
	r, err := member.Open()
	if err != nil {
		return format, err
	}
	defer r.Close()
	return format, x.readMetadata(content, format, r)
}

func (x *indexer) readNested(content *Content, outer *io.SectionReader, member *zip.File, size int64, depth int) error {
	if depth > maxNesting {
		return errTooDeep
	}
	if member.Method == zip.Store {
		offset, err := member.DataOffset()
		if err != nil {
			return err
		}
		return x.readArchive(content, member.Name, io.NewSectionReader(outer, offset, size), depth)
	}
	r, err := member.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	nested, err := x.spools[depth].fill(r, size, nil)
	if err != nil {
		return err
	}
	return x.readArchive(content, member.Name, nested, depth)
}
