package scan

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// readChiselManifest reads what chiselled Ubuntu has in place of dpkg's database: one JSON object to a line,
// compressed. osv-scalibr's extractor leaves out the paths, which tell whose a program is.
func (x *indexer) readChiselManifest(content *Content, file io.Reader) error {
	unpacked, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxDatabaseBytes))
	if err != nil {
		return err
	}
	defer unpacked.Close()
	lines := bufio.NewScanner(io.LimitReader(unpacked, maxDatabaseBytes))
	lines.Buffer(x.window, maxMetadataBytes)
	var read, expected int
	for ; lines.Scan(); read++ {
		var line struct {
			Count                                   int
			Kind, Name, Version, Arch, Path, SHA256 string
		}
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			return err
		}
		switch {
		case read == 0:
			expected = line.Count
		case line.Kind == "path":
			x.own(content, OwnedFile{line.Path, line.SHA256})
		case line.Kind == "package" && (line.Name == "" || line.Version == ""):
			return errNoIdentity
		case line.Kind == "package":
			pkg := newPackage(KindDeb, line.Name, line.Version)
			pkg.Architecture = line.Arch
			x.add(content, pkg)
		}
	}
	switch {
	case lines.Err() != nil:
		return lines.Err()
	case read < expected:
		return fmt.Errorf("only %d of its %d lines are there", read, expected)
	case len(content.Packages) == 0:
		return errors.New("it holds no package")
	default:
		return nil
	}
}
