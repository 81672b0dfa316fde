// Package scan is the built-in scanner. It indexes each layer once, as it streams
// past, and later finds an image's packages and their flaws from the indexes alone.
package scan

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path"

	"github.com/outfit/outfit/internal/rootfs"
)

// IndexerVersion changes whenever the same layer would give another Index.
const IndexerVersion = 1

const (
	maxDatabaseBytes = 100 << 20
	maxReleaseBytes  = 64 << 10
)

// Index is all that a scan needs from one layer.
type Index struct {
	Entries []rootfs.Entry
	// Files says what was found in the entries that matter, by their place in Entries.
	Files map[int]Content
}

// Content is what one file says.
type Content struct {
	Format   Format
	Packages []Package
	Release  Release
	// Owned are the marks of unread packages that the file lists as a distribution's own.
	Owned []string
	// Problem says why the file could not be read, in whole or in part.
	Problem string
}

// Format is a kind of file that the scanner reads.
type Format string

// The formats.
const (
	OSRelease Format = "os-release"
	Dpkg      Format = "dpkg"
	Apk       Format = "apk"
	FileList  Format = "file list"
	GoBinary  Format = "Go"
)

// Package is one installed package.
type Package struct {
	Name, Version string
	// Source and SourceVersion are what advisories know the package by.
	Source, SourceVersion string
}

// IndexLayer reads a layer from a stream. scratch makes a temporary file for a large
// executable.
func IndexLayer(ctx context.Context, layer io.Reader, scratch func() (*os.File, error)) (*Index, error) {
	index := &Index{Files: map[int]Content{}}
	executables := &executableReader{scratch: scratch}
	buffered := bufio.NewReader(nil)
	var err error
	index.Entries, err = rootfs.ReadLayer(layer, func(i int, entry rootfs.Entry, size int64, r io.Reader) error {
		if entry.Kind != rootfs.File {
			return ctx.Err()
		}
		buffered.Reset(r)
		content, err := readFile(ctx, entry.Path, size, buffered, executables)
		if content.Format != "" {
			index.Files[i] = content
		}
		return cmp.Or(err, ctx.Err())
	})
	return index, err
}

// readFile fails only if the stream does. What is wrong with a file is its Problem.
func readFile(ctx context.Context, name string, size int64, r *bufio.Reader, executables *executableReader) (Content, error) {
	if start, _ := r.Peek(4); isExecutable(start) { // a shorter file is no executable
		return executables.read(r, size)
	}
	if format := databaseFormat(name); format != "" {
		if size > maxDatabaseBytes {
			return Content{Format: format, Problem: "it is larger than the limit of 100 MiB"}, nil
		}
		data, err := io.ReadAll(r)
		return readDatabase(ctx, format, name, data), err
	}
	if isFileList(name) && size <= maxDatabaseBytes {
		data, err := io.ReadAll(r)
		return Content{Format: FileList, Owned: ownedMarks(FileList, string(data))}, err
	}
	if path.Base(name) == "os-release" && size <= maxReleaseBytes {
		data, err := io.ReadAll(r)
		return Content{Format: OSRelease, Release: parseRelease(string(data))}, err
	}
	return Content{}, nil
}
