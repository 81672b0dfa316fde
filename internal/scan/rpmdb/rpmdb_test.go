package rpmdb

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var databases = []string{"rpmdb.sqlite", "Packages.db", "Packages"}

func fixture(name string) []byte {
	packed := imagetest.Must(os.ReadFile("testdata/" + name + ".gz"))
	return imagetest.Must(io.ReadAll(imagetest.Must(gzip.NewReader(bytes.NewReader(packed)))))
}

func list(database []byte) (lines []string, err error) {
	err = Read(io.NewSectionReader(bytes.NewReader(database), 0, int64(len(database))), func(p Package) error {
		lines = append(lines, fmt.Sprintf("%s %d:%s-%s %s %s %s", p.Name, p.Epoch, p.Version, p.Release, p.Architecture, p.SourceRPM, p.Module))
		for path, digest := range p.Files() {
			lines = append(lines, path+" "+digest)
		}
		return nil
	})
	slices.Sort(lines)
	return lines, err
}

func TestEachKindOfDatabaseGivesTheSamePackages(t *testing.T) {
	want := []string{
		fmt.Sprintf("/usr/lib/python3/x.dist-info/METADATA %x", sha256.Sum256([]byte("Name: x\nVersion: 1\n"))),
		"tool 4:5.32.1-7.el9 noarch tool-5.32.1-7.el9.src.rpm tool:5.32:1:abc",
		"tool-errno 0:1.30-7.el9 noarch tool-5.32.1-7.el9.src.rpm tool:5.32:1:abc",
	}
	for _, name := range databases {
		got, err := list(fixture(name))
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestNoLostPageLosesAPackageInSilence(t *testing.T) {
	const page = 4096
	for _, name := range databases {
		whole := fixture(name)
		for offset := 0; offset < len(whole); offset += page {
			wiped := bytes.Clone(whole)
			clear(wiped[offset:min(offset+page, len(wiped))])
			for how, database := range map[string][]byte{"wiped": wiped, "cut": whole[:offset]} {
				packages := 0
				err := Read(io.NewSectionReader(bytes.NewReader(database), 0, int64(len(database))), func(Package) error {
					packages++
					return nil
				})
				if err == nil && packages != 2 {
					t.Errorf("%s %s at %d gave %d packages and no error", name, how, offset, packages)
				}
			}
		}
	}
}

func TestAChainOfPagesThatLoopsIsDamage(t *testing.T) {
	const page, kind, number, next = 4096, 25, 8, 16
	database := fixture("Packages")
	for p := range slices.Chunk(database, page) {
		if p[kind] == overflowPage {
			copy(p[next:next+4], p[number:])
		}
	}
	if _, err := list(database); !errors.Is(err, errDamaged) {
		t.Errorf("got %v", err)
	}
}

// FuzzDatabases patches the fixtures, as they are too large for random changes to hit what matters.
func FuzzDatabases(f *testing.F) {
	var fixtures [][]byte
	for i, name := range databases {
		fixtures = append(fixtures, fixture(name))
		f.Add(uint(i), uint(0), uint8(16), []byte{2, 0})
	}
	f.Fuzz(func(t *testing.T, which, page uint, offset uint8, patch []byte) {
		database := bytes.Clone(fixtures[which%uint(len(fixtures))])
		copy(database[(page*256+uint(offset))%uint(len(database)):], patch)
		lines, _ := list(database)
		if len(lines) > len(database)/indexEntryBytes {
			t.Errorf("%d bytes gave %d lines", len(database), len(lines))
		}
	})
}

func FuzzHeaders(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x03\x00\x00\x00\x02" +
		"\x00\x00\x03\xe8\x00\x00\x00\x06\x00\x00\x00\x00\x00\x00\x00\x01" +
		"\x00\x00\x03\xe9\x00\x00\x00\x06\x00\x00\x00\x00\x00\x00\x00\x01" +
		"\x00\x00\x03\xea\x00\x00\x00\x06\x00\x00\x00\x00\x00\x00\x00\x01" + "1\x00"))
	f.Fuzz(func(t *testing.T, header []byte) {
		pkg, err := parseHeader(header)
		if err == nil && (pkg.Name == "" || pkg.Version == "") {
			t.Errorf("got %+v", pkg)
		}
		for _, digest := range pkg.Files() {
			if digest == "" {
				t.Error("a file has no digest")
			}
		}
	})
}
