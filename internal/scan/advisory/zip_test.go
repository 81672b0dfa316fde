package advisory

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func unzip(data []byte) (contents [][]byte, err error) {
	u, reader := newUnpacker(), bytes.NewReader(data)
	err = eachMember(reader, reader.Size(), func(m member) error {
		content, err := u.member(reader, m)
		contents = append(contents, bytes.Clone(content))
		return err
	})
	return contents, err
}

func TestZipsWithManyMembersOrWideFieldsAreReadWhole(t *testing.T) {
	many := slices.Repeat([][]byte{[]byte("x")}, 1<<16+5)
	if got, err := unzip(zipNamed("%d", zip.Store, many...)); err != nil || !slices.EqualFunc(got, many, bytes.Equal) {
		t.Errorf("got %d members, %v", len(got), err)
	}

	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	size := binary.LittleEndian.AppendUint64([]byte{1, 0, 8, 0}, 1)
	header := &zip.FileHeader{Name: "a", Extra: size, CRC32: crc32.ChecksumIEEE(many[0]), CompressedSize64: 1, UncompressedSize64: 1}
	imagetest.Must(imagetest.Must(archive.CreateRaw(header)).Write(many[0]))
	imagetest.Check(archive.SetComment("a comment"))
	imagetest.Check(archive.Close())
	wide := out.Bytes()
	copy(wide[bytes.Index(wide, []byte("PK\x01\x02"))+24:], "\xff\xff\xff\xff")
	if got, err := unzip(wide); err != nil || !slices.EqualFunc(got, many[:1], bytes.Equal) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzZip(f *testing.F) {
	f.Add(zipOf([]byte("one"), []byte("two two two")))
	f.Add(zipNamed("%d", zip.Store, []byte("one"), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := unzip(data)
		standard, standardErr := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		if err != nil || standardErr != nil {
			return
		}
		if len(got) != len(standard.File) {
			t.Fatalf("read %d members of %d", len(got), len(standard.File))
		}
		for i, file := range standard.File {
			if content, err := file.Open(); err == nil {
				if want, err := io.ReadAll(content); err == nil && !bytes.Equal(got[i], want) {
					t.Errorf("got %q, want %q", got[i], want)
				}
			}
		}
	})
}
