package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// With these sizes, 20 images of two platforms have about 400 MB of distinct layers and
// 1,800 MB in all.
const (
	baseBytes = 36_800_000
	appBytes  = 8_200_000
	// largestFile keeps a layer from overshooting its size by much.
	largestFile = 3 << 20
	// appKinds is how many different selections of files the application layers have.
	appKinds = 5
)

var sourceOfPackage = regexp.MustCompile(`(?m)^Package: (\S+)\n(?:[^\n]+\n)*?(?:Source: (\S+)|Version:)`)

// corpus makes layers out of the files of Debian with PostgreSQL, so that they cost what real
// ones do to unpack and scan.
type corpus struct {
	postgres imagetest.Layer
	status   string
	files    []file
	// parts are the base's files and then each kind of application's.
	parts func() []part
}

type file struct {
	header  *tar.Header
	content []byte
}

// part is some entries of a tar, as a member of a gzip stream.
type part struct {
	plain, packed []byte
}

func newCorpus(root string) *corpus {
	packed := imagetest.Must(os.ReadFile(root))
	c := new(corpus)
	digester := digest.Canonical.Digester()
	plain := io.TeeReader(imagetest.Must(gzip.NewReader(bytes.NewReader(packed))), digester.Hash())
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		imagetest.Check(err)
		if header.Size > largestFile || header.Typeflag == tar.TypeLink {
			continue
		}
		f := file{header, imagetest.Must(io.ReadAll(archive))}
		c.files = append(c.files, f)
		if path.Clean(header.Name) == "var/lib/dpkg/status" {
			c.status = string(f.content)
		}
	}
	imagetest.Must(io.Copy(io.Discard, plain))
	c.postgres = imagetest.Layer{MediaType: v1.MediaTypeImageLayerGzip, Content: packed, DiffID: digester.Digest()}
	c.parts = sync.OnceValue(c.cut)
	return c
}

// sources returns the names by which advisories know the root's packages.
func (c *corpus) sources() []string {
	var names []string
	for _, match := range sourceOfPackage.FindAllStringSubmatch(c.status, -1) {
		if match[2] != "" {
			match[1] = match[2]
		}
		names = append(names, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (c *corpus) cut() []part {
	// The base begins with what makes it Debian.
	isRecord := func(f file) bool {
		name := path.Clean(f.header.Name)
		return strings.HasPrefix(name, "var/lib/dpkg") || strings.HasPrefix(name, "etc/") || name == "usr/lib/os-release"
	}
	rest := slices.DeleteFunc(slices.Clone(c.files), isRecord)
	records := slices.DeleteFunc(slices.Clone(c.files), func(f file) bool { return !isRecord(f) })
	parts := []part{pack(append(records, rest...), "", baseBytes)}
	for kind := range appKinds {
		start := kind * len(rest) / appKinds
		parts = append(parts, pack(slices.Concat(rest[start:], rest[:start]), "opt/app/", appBytes))
	}
	return parts
}

// tool is one large file, which is no program and so suits any platform.
func (c *corpus) tool(version int) part {
	content := c.parts()[1+version%appKinds].plain
	return pack([]file{{&tar.Header{Name: "program", Mode: 0o755, Size: int64(len(content))}, content}}, "opt/", 1)
}

func pack(files []file, folder string, size int) part {
	var plain, packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(io.MultiWriter(&plain, compressor))
	for i := 0; packed.Len() < size; i++ {
		header := *files[i].header
		header.Name = folder + header.Name
		imagetest.Check(archive.WriteHeader(&header))
		imagetest.Must(archive.Write(files[i].content))
	}
	imagetest.Check(errors.Join(archive.Flush(), compressor.Close()))
	return part{plain.Bytes(), packed.Bytes()}
}

// layer repeats a part, and ends with a file that gives it a digest of its own.
func (p part) layer(repeats int, unique string) imagetest.Layer {
	end := imagetest.Tar("opt/" + unique + "=" + unique)
	digester := digest.Canonical.Digester()
	for _, plain := range append(slices.Repeat([][]byte{p.plain}, repeats), end) {
		digester.Hash().Write(plain)
	}
	content := append(bytes.Repeat(p.packed, repeats), imagetest.Gzip(end).Content...)
	return imagetest.Layer{MediaType: v1.MediaTypeImageLayerGzip, Content: content, DiffID: digester.Digest()}
}
