package frozen

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var printable = regexp.MustCompile(`[[:print:]]{4,}`)

// described adds binaries.txt, which shows a reader what is in each file that isn't text.
func (all tree) described() tree {
	var out strings.Builder
	described := map[string]string{}
	for _, e := range all {
		if earlier, seen := described[string(e.content)]; seen {
			fmt.Fprintf(&out, "%s: as %s\n", e.name, earlier)
		} else if !isText(e.content) {
			described[string(e.content)] = e.name
			fmt.Fprintf(&out, "%s: %s\n", e.name, describe(e.content, "  "))
		}
	}
	return append(all, entry{fileKind, 0o644, "binaries.txt", []byte(out.String())})
}

func describe(content []byte, indent string) string {
	const tarMagicAt = 257
	switch {
	case isText(content):
		return fmt.Sprintf("%#.100q", content)
	case bytes.HasPrefix(content, []byte("\x1f\x8b")):
		return "gzip of " + describe(imagetest.Must(io.ReadAll(imagetest.Must(gzip.NewReader(bytes.NewReader(content))))), indent)
	case bytes.HasPrefix(content, []byte("\x28\xb5\x2f\xfd")):
		return "zstd of " + describe(imagetest.Must(imagetest.Must(zstd.NewReader(nil)).DecodeAll(content, nil)), indent)
	case bytes.HasPrefix(content[min(tarMagicAt, len(content)):], []byte("ustar")):
		return "a tar" + describeEntries(tar.NewReader(bytes.NewReader(content)), indent)
	default:
		return fmt.Sprintf("%d bytes, with the strings %#.200q", len(content), bytes.Join(printable.FindAll(content, -1), []byte(" ")))
	}
}

func describeEntries(archive *tar.Reader, indent string) string {
	var out strings.Builder
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return out.String()
		}
		imagetest.Check(err)
		fmt.Fprintf(&out, "\n%s%s", indent, header.Name)
		if header.Linkname != "" {
			out.WriteString(" -> " + header.Linkname)
		} else if header.Size > 0 {
			out.WriteString(": " + describe(imagetest.Must(io.ReadAll(archive)), indent+"  "))
		}
	}
}
