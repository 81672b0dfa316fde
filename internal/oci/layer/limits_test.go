package layer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// endless repeats its bytes, and counts how many it gave.
type endless struct {
	unit  []byte
	given int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.unit[e.given%len(e.unit):])
	e.given += n
	return n, nil
}

// unterminated is a tar without the two empty blocks that end one.
func unterminated(entries ...string) []byte {
	archive := imagetest.Tar(entries...)
	return archive[:len(archive)-1024]
}

func TestALayerWithoutEndStopsAtTheFirstLimit(t *testing.T) {
	var globalHeader bytes.Buffer
	archive := tar.NewWriter(&globalHeader)
	imagetest.Check(archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": strings.Repeat("x", 1<<16)}}))
	imagetest.Check(archive.Flush())
	for name, c := range map[string]struct {
		unit []byte
		want error
	}{
		"content":           {unterminated("a=" + strings.Repeat("x", 1<<16)), errTooLarge},
		"nothing but notes": {globalHeader.Bytes(), errTooLarge},
		"empty files":       {unterminated("a="), errTooMany},
		"long names":        {unterminated(strings.Repeat("a", 4000) + "="), errTooLong},
	} {
		for _, layer := range []imagetest.Layer{imagetest.Plain(c.unit), imagetest.Gzip(c.unit), imagetest.Zstd(c.unit)} {
			if _, err := readLayer(&endless{unit: layer.Content}, limits{4 << 20, 1000, 100_000}, nil); !errors.Is(err, c.want) {
				t.Errorf("%s as %s: got %v, want %v", name, layer.MediaType, err, c.want)
			}
		}
	}
}

func TestTheLastEntryWithinTheLimitIsRead(t *testing.T) {
	for allowed, want := range map[int64]error{3: nil, 2: errTooMany} {
		if _, err := readLayer(bytes.NewReader(imagetest.Tar("a", "b", "c")), limits{MaxBytes, allowed, maxNameBytes}, nil); !errors.Is(err, want) {
			t.Errorf("with %d allowed: got %v, want %v", allowed, err, want)
		}
	}
}

func TestTheSourceIsLeftToTheCallerAfterwards(t *testing.T) {
	archive := imagetest.Tar("a=1")
	rest := &endless{unit: []byte{0}}
	imagetest.Must(ReadLayer(io.MultiReader(bytes.NewReader(archive), rest), nil))
	// The race detector objects to this if anything is still reading.
	if rest.given++; rest.given > (chunksAhead+4)*chunkBytes {
		t.Errorf("%d bytes were read past the archive's end", rest.given)
	}
}

func TestAStreamThatBreaksBetweenEntriesIsAnError(t *testing.T) {
	broken := errors.New("broken")
	if _, err := ReadLayer(io.MultiReader(bytes.NewReader(unterminated("a=1")), iotest.ErrReader(broken)), nil); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	var cut bytes.Buffer
	packed := gzip.NewWriter(&cut)
	imagetest.Must(packed.Write(unterminated("a=1")))
	imagetest.Check(packed.Flush())
	if _, err := ReadLayer(&cut, nil); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a gzip stream with no end gave %v", err)
	}
}

func TestReadingAheadKeepsEveryByteInOrder(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789a"), 3*chunksAhead*chunkBytes/11)
	ahead := readAhead(iotest.DataErrReader(bytes.NewReader(content)))
	defer ahead.stop()
	if got, err := io.ReadAll(ahead); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d of %d bytes, %v", len(got), len(content), err)
	}
}
