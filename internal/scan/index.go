// Package scan is the built-in scanner. It indexes each layer once, as it streams
// past, and later finds an image's packages and their flaws from the indexes alone.
package scan

import (
	"bufio"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/oci/layer"
)

const (
	maxDatabaseBytes = 100 << 20
	maxMetadataBytes = 4 << 20
	maxSpooledBytes  = 8 << 30
	// maxListedBytes bounds the memory for all the packages and owned files in a layer.
	maxListedBytes = 256 << 20
	listingBytes   = 128
)

var errTooManyPackages = errors.New("its lists of packages and their files are past the limit of 256 MiB")

type indexer struct {
	ctx context.Context
	// spools holds the file being read, and then each archive nested in it.
	spools [maxNesting + 1]spool
	// budget is what is left of maxListedBytes.
	budget int
	// unpackable is what may still be unpacked from the archive being read.
	unpackable int64
	// window is a buffer for searching and for lines.
	window []byte
}

// IndexLayer reads a layer from a stream. scratch makes a temporary file for content
// that is too large for memory.
func IndexLayer(ctx context.Context, layer io.Reader, scratch func() (*os.File, error)) (*Index, error) {
	x := newIndexer(ctx, scratch)
	defer x.close()
	return x.index(layer)
}

func newIndexer(ctx context.Context, scratch func() (*os.File, error)) *indexer {
	x := &indexer{ctx: ctx, budget: maxListedBytes, window: make([]byte, 64<<10)}
	for i := range x.spools {
		x.spools[i] = spool{scratch: scratch, inMemory: nestedInMemory}
	}
	x.spools[0].inMemory = largestInMemory
	return x
}

func (x *indexer) close() {
	for i := range x.spools {
		x.spools[i].close()
	}
}

func (x *indexer) index(current io.Reader) (*Index, error) {
	files := map[int]*Content{}
	buffered := bufio.NewReaderSize(nil, 16)
	entries, err := layer.ReadLayer(interrupt.Reader(x.ctx, current), func(i int, entry layer.Entry, size int64, r io.Reader) error {
		if entry.Kind != layer.File {
			return nil
		}
		buffered.Reset(r)
		content, err := x.readFile(entry, size, buffered)
		if content != nil {
			files[i] = content
		}
		return cmp.Or(err, x.failure())
	})
	if err != nil {
		return nil, err
	}
	return &Index{entries, files}, nil
}

// failure is what went wrong that isn't a file's fault, and so must not be kept as its Problem.
func (x *indexer) failure() error {
	for i := range x.spools {
		if err := x.spools[i].failure; err != nil {
			return fmt.Errorf("using a temporary file: %w", err)
		}
	}
	if x.budget < 0 {
		return errTooManyPackages
	}
	return x.ctx.Err()
}

// readFile fails only if the stream or the spool does. It gives nil for a file of no interest.
func (x *indexer) readFile(entry layer.Entry, size int64, r *bufio.Reader) (*Content, error) {
	start, _ := r.Peek(len(elf.ELFMAG)) // the archive repeats a read error
	format := formatOf(entry.Path)
	switch {
	case string(start) == elf.ELFMAG:
		format = Executable
	case format == "" && isForeignProgram(entry.Path, string(start)):
		return &Content{Format: Executable, Omission: ForeignProgram}, nil
	case format == "" && inPnpmStore(entry.Path) && strings.HasPrefix(string(start), "{"):
		format = PackageJSON
	case format == "" && mayStartArchive(string(start)) && !isSeedWheel(entry.Path):
		format = Archive
	case format == "":
		return nil, nil //nolint:nilnil // most files are of no interest
	}
	content := &Content{Format: format}
	if limit := format.limit(); size > limit {
		content.Problem = fmt.Sprintf("it is larger than the limit of %d MiB", limit>>20)
		return content, nil
	}
	file, err := x.buffer(content, entry.Path, size, r)
	if err != nil {
		return nil, err
	}
	if err := x.parse(content, entry, file); err != nil {
		content.Problem = fmt.Sprintf("%.200s", err)
	}
	if (format == Executable || format == Archive) && len(content.Packages) == 0 && content.Problem == "" && content.Omission == NoOmission {
		return nil, nil //nolint:nilnil // nor are most libraries and scripts
	}
	return content, nil
}

func (x *indexer) buffer(content *Content, name string, size int64, r io.Reader) (*io.SectionReader, error) {
	if content.Format == Executable {
		return x.bufferExecutable(content, name, size, r)
	}
	if !content.Format.isLanguage() || !mayBeOwned(name) {
		return x.spools[0].fill(r, size, nil)
	}
	sums := newChecksums()
	file, err := x.spools[0].fill(io.TeeReader(r, sums), size, nil)
	content.Checksums = sums.hex()
	return file, err
}

func (x *indexer) parse(content *Content, entry layer.Entry, file *io.SectionReader) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its reader failed: %v", cause)
		}
	}()
	return x.parseUnguarded(content, entry, file)
}

func (x *indexer) parseUnguarded(content *Content, entry layer.Entry, file *io.SectionReader) error {
	switch content.Format {
	case Executable:
		return x.readExecutable(content, entry, file)
	case OSRelease:
		return x.eachLine(file, content.Release.readLine)
	case Dpkg, Apk:
		return x.readDatabase(content, entry.Path, file)
	case FileList:
		return x.readMD5Sums(content, file)
	case RPM:
		return x.readRPM(content, file)
	case RPMManifest:
		return x.readRPMManifest(content, file)
	case RPMLog:
		return checkRPMLog(file)
	case Chisel:
		return x.readChiselManifest(content, file)
	case JavaArchive, PythonEgg, YarnArchive, Archive:
		x.unpackable = maxUnpackedBytes
		return x.readArchive(content, entry.Path, file, 0)
	default:
		return x.readMetadata(content, content.Format, file)
	}
}

func (x *indexer) add(content *Content, pkg Package) {
	x.budget -= listingBytes + len(pkg.Name) + len(pkg.Version) + len(pkg.Source) + len(pkg.SourceVersion) + len(pkg.Architecture) + len(pkg.Module)
	for _, guess := range pkg.Guesses {
		x.budget -= len(guess)
	}
	if x.budget >= 0 {
		content.Packages = append(content.Packages, pkg)
	}
}

func (x *indexer) eachLine(file *io.SectionReader, visit func(line string)) error {
	lines := bufio.NewScanner(io.NewSectionReader(file, 0, file.Size()))
	lines.Buffer(x.window, maxMetadataBytes)
	for lines.Scan() {
		visit(lines.Text())
	}
	return lines.Err()
}
