package scan

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path"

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

// rationed stops a library that would keep in memory all that it reads.
type rationed struct {
	io.ReaderAt
	left int64
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, errLongContents
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// readArchive reads a zip of packages. It goes on past a damaged member, so that a waiver for
// the damage hides no finding.
func (x *indexer) readArchive(content *Content, name string, file *io.SectionReader, depth int) error {
	if file.Size() == 0 {
		return nil
	}
	ration := &rationed{file, maxDirectoryBytes}
	archive, err := zip.NewReader(ration, file.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	ration.left = math.MaxInt64
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader)
	var problem error
	var described []Package
	for _, member := range archive.File {
		before := len(content.Packages)
		format, err := x.readMember(content, file, member, depth)
		if format == PomProperties {
			described = append(described, content.Packages[before:]...)
		}
		if err != nil {
			problem = cmp.Or(problem, fmt.Errorf("%.80s: %w", path.Base(member.Name), err))
		}
		if x.unpackable < 0 || x.failure() != nil {
			return errBomb
		}
	}
	switch {
	case formatOf(name) == JavaArchive:
		return cmp.Or(problem, x.identifyJar(content, name, archive, described))
	case len(content.Packages) == 0:
		return cmp.Or(problem, errNoIdentity)
	default:
		return problem
	}
}

func (x *indexer) readMember(content *Content, file *io.SectionReader, member *zip.File, depth int) (Format, error) {
	x.unpackable -= memberBytes
	name := "/" + member.Name
	format := languageFormatOf(path.Split(name))
	wanted := format == JavaArchive || format == PomProperties ||
		format == PythonMetadata && content.Format == PythonEgg ||
		format == PackageJSON && content.Format == YarnArchive && isNodeModule(name)
	if !wanted {
		return "", nil
	}
	size := int64(min(member.UncompressedSize64, maxUnpackedBytes+1))                                   //nolint:gosec // it is capped
	if x.unpackable -= size + int64(min(member.CompressedSize64, maxUnpackedBytes)); x.unpackable < 0 { //nolint:gosec // so is this
		return format, errBomb
	}
	if format == JavaArchive {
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
