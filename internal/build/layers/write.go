package layers

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// layerFormat changes whenever the same members would give other bytes, as with another compressor.
const layerFormat = 1

// Sink stores what fill writes, and describes it.
type Sink func(mediaType string, fill func(io.Writer) error) (v1.Descriptor, error)

// Written is a layer that has been made.
type Written struct {
	Descriptor v1.Descriptor `json:"descriptor"`
	DiffID     digest.Digest `json:"diff_id"`
	// Programs has the path of one program for each architecture or system that the layer has programs for.
	Programs map[string]string `json:"programs,omitempty"`
}

// Key is the same only for layers that Write would make the same. It reads no content.
func (l Layer) Key(modified time.Time) string {
	var key strings.Builder
	fmt.Fprintln(&key, layerFormat, modified.Unix(), l.alone)
	for _, m := range l.members {
		h := m.header
		fmt.Fprintf(&key, "%q %c %o %d %d %d %q %q %s\n", h.Name, h.Typeflag, h.Mode, h.Uid, h.Gid, h.Size, h.Linkname, h.PAXRecords, m.ID)
	}
	return digest.FromString(key.String()).Encoded()
}

// Write makes the layer, with every time set to modified.
func (l Layer) Write(sink Sink, modified time.Time) (Written, error) {
	programs := map[string]string{}
	written, err := Compress(sink, func(w io.Writer) error { return l.writeTar(w, modified.UTC(), programs) })
	written.Programs = programs
	return written, err
}

// Compress stores the tar that fill writes as a layer. The same bytes always give the same digest.
func Compress(sink Sink, fill func(io.Writer) error) (written Written, err error) {
	diffID := digest.Canonical.Digester()
	written.Descriptor, err = sink(v1.MediaTypeImageLayerGzip, func(w io.Writer) error {
		packed := gzip.NewWriter(w)
		return errors.Join(fill(io.MultiWriter(packed, diffID.Hash())), packed.Close())
	})
	written.DiffID = diffID.Digest()
	return written, err
}

func (l Layer) writeTar(w io.Writer, modified time.Time, programs map[string]string) error {
	archive := tar.NewWriter(w)
	buffer := bufio.NewReaderSize(nil, 128<<10)
	for _, m := range l.members {
		m.header.ModTime = modified
		m.header.Format = tar.FormatPAX
		if err := archive.WriteHeader(&m.header); err != nil {
			return err
		}
		if m.Open == nil {
			continue
		}
		target, err := m.writeContent(archive, buffer)
		if err != nil {
			return err
		}
		// In a tree, libraries for other platforms are common and harmless.
		if target != "" && programs[target] == "" && (l.alone || m.header.Mode&0o111 != 0) {
			programs[target] = "/" + m.header.Name
		}
	}
	return archive.Close()
}

// writeContent returns what the file is built for, if it is a program.
func (m item) writeContent(w io.Writer, buffer *bufio.Reader) (target string, _ error) {
	content, err := m.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	buffer.Reset(content)
	start, err := buffer.Peek(programStartBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	target = builtFor(start)
	written, err := buffer.WriteTo(w)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && written != m.header.Size {
		err = fmt.Errorf("the source of /%s changed while it was being read", m.header.Name)
	}
	return target, err
}
