package osv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func indexBytes(records ...string) []byte {
	var out bytes.Buffer
	w := NewWriter(&out)
	for _, text := range records {
		must(0, w.Add(must(ParseRecord([]byte(text)))))
	}
	must(0, w.Finish([]byte("label")))
	return out.Bytes()
}

func unchanged(err error) error { return err }

func open(data []byte) (*Index, error) {
	return OpenIndex(bytes.NewReader(data), int64(len(data)), unchanged)
}

// resealed corrects the checksums, so that changed frames get as far as being decoded.
func resealed(data []byte) []byte {
	data = bytes.Clone(data)
	for offset := len(magic); offset+frameHeader <= len(data); {
		end := min(offset+frameHeader+int(binary.BigEndian.Uint32(data[offset+4:])), len(data))
		binary.BigEndian.PutUint32(data[offset:], checksum(int64(offset), data[offset+4:end]))
		offset = end
	}
	return data
}

func oneOf(t *rapid.T, words string) string {
	return rapid.SampledFrom(strings.Fields(words)).Draw(t, "word")
}

const someIDs, someEcosystems, someVersions = "CVE-1 CVE-2 GHSA-1 GHSA-2 GO-1 DSA-1", "Go Debian:12 Debian:11 Debian", "0 1 1.0 2 3 x:1"

func anyRecord(t *rapid.T) string {
	some := func(item func() string) string {
		items := make([]string, rapid.IntRange(0, 3).Draw(t, "items"))
		for i := range items {
			items[i] = item()
		}
		return strings.Join(items, ",")
	}
	quoted := func(words string) func() string { return func() string { return `"` + oneOf(t, words) + `"` } }
	event := func() string {
		return fmt.Sprintf(`{%q: %q}`, oneOf(t, "introduced introduced fixed fixed last_affected limit"), oneOf(t, someVersions))
	}
	versionRange := func() string {
		return fmt.Sprintf(`{"type": %q, "events": [%s]}`, oneOf(t, "ECOSYSTEM ECOSYSTEM SEMVER GIT"), some(event))
	}
	entry := func() string {
		return fmt.Sprintf(`{"package": {"ecosystem": %q, "name": %q}, "ranges": [%s], "versions": [%s], "ecosystem_specific": {"urgency": %q}}`,
			oneOf(t, someEcosystems), oneOf(t, "p p q *"), some(versionRange), some(quoted(someVersions)), oneOf(t, "none low"))
	}
	return fmt.Sprintf(`{"id": %q, "modified": "%s-01-01T00:00:00.5Z", %q: "2024-01-01T00:00:00Z", "aliases": [%s], "severity": [{"score": %q}], "affected": [%s]}`,
		oneOf(t, someIDs), oneOf(t, "2024 2025 2026 2999"), oneOf(t, "a b c d withdrawn"), some(quoted(someIDs)), oneOf(t, "none medium high"), some(entry))
}

func answers(db *Database) (all []string) {
	for ecosystem := range strings.FieldsSeq(someEcosystems) {
		for version := range strings.FieldsSeq(someVersions) {
			flaws, err := db.Find(Query{Ecosystem: ecosystem, Name: "p", Version: version})
			all = append(all, fmt.Sprintln(ecosystem, version, flaws, err))
		}
	}
	return all
}

func TestIndexesAnswerAsMemoryDoesHoweverTheRecordsAreSpread(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOfN(rapid.Custom(anyRecord), 0, 12).Draw(t, "records")
		var parsed []*Record
		for _, text := range records {
			parsed = append(parsed, must(ParseRecord([]byte(text))))
		}
		want := answers(inMemory(parsed...))
		shuffled, cut := rapid.Permutation(records).Draw(t, "shuffled"), rapid.IntRange(0, len(records)).Draw(t, "cut")
		indexes := []*Index{must(open(indexBytes(shuffled[:cut]...))), must(open(indexBytes(shuffled[cut:]...)))}
		if got := answers(Combine(indexes, nil, now)); !slices.Equal(got, want) {
			t.Fatalf("got\n%v\nwant\n%v", got, want)
		}
		// Dropping what was repeated or replaced changes no answer either.
		var current []*Record
		must(0, must(open(indexBytes(slices.Concat(records, shuffled)...))).EachCurrent(now, func(r *Record) error {
			current = append(current, r)
			return nil
		}))
		if got := answers(inMemory(current...)); !slices.Equal(got, want) {
			t.Fatalf("the current records give\n%v\nwant\n%v", got, want)
		}
	})
}

type countingReader struct {
	io.ReaderAt
	bytes int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.bytes += len(p)
	return c.ReaderAt.ReadAt(p, offset)
}

func TestALookUpReadsLittleAndItsRepeatNothing(t *testing.T) {
	var records []string
	for i := range 20_000 {
		name := `"p"` // has more records than a block has postings
		if i >= 1000 {
			name = fmt.Sprintf(`"q%d"`, i)
		}
		records = append(records, strings.Replace(record(fmt.Sprintf(`"id": "X-%d"`, i), "Go", "introduced=0"), `"p"`, name, 1))
	}
	data := indexBytes(records...)
	reader := &countingReader{ReaderAt: bytes.NewReader(data)}
	db := Combine([]*Index{must(OpenIndex(reader, int64(len(data)), unchanged))}, nil, now)
	if flaws := must(db.Find(Query{Ecosystem: "Go", Name: "q5000", Version: "1.0.0"})); len(flaws) != 1 || reader.bytes > len(data)/100 {
		t.Errorf("found %v, reading %d bytes of %d", flaws, reader.bytes, len(data))
	}
	before := reader.bytes
	if flaws := must(db.Find(Query{Ecosystem: "Go", Name: "q5000", Version: "1.0.0"})); len(flaws) != 1 || reader.bytes != before {
		t.Errorf("found %v, reading %d bytes more", flaws, reader.bytes-before)
	}
	if flaws := must(db.Find(Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})); len(flaws) != 1000 {
		t.Errorf("found %d flaws of 1000", len(flaws))
	}
}

func sampleIndex() []byte {
	return indexBytes(record(`"id": "GO-1", "aliases": ["CVE-1"]`, "Go", "introduced=0 fixed=2.0.0"),
		`{"id": "GHSA-1", "aliases": ["CVE-1"], "database_specific": {"severity": "high"}}`)
}

func TestNoDamageLooksLikeFewerFlaws(t *testing.T) {
	whole := sampleIndex()
	for i := range whole {
		flipped, zeroed := bytes.Clone(whole), bytes.Clone(whole)
		flipped[i] ^= 0x10
		clear(zeroed[i:min(i+32, len(whole))])
		for _, data := range [][]byte{flipped, zeroed, whole[:i]} {
			x, err := open(data)
			if err != nil {
				if !errors.Is(err, ErrDamaged) {
					t.Fatalf("byte %d: opening gave %v", i, err)
				}
				continue
			}
			if !errors.Is(x.Verify(), ErrDamaged) {
				t.Fatalf("byte %d: it passes as sound", i)
			}
			db := Combine([]*Index{x}, nil, now)
			flaws, err := db.Find(Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})
			if err == nil && fmt.Sprint(flaws) == "[{CVE-1 [GHSA-1 GO-1] 2.0.0 high}]" {
				continue
			}
			if _, later := db.Find(Query{Ecosystem: "Go", Name: "other", Version: "1.0.0"}); !errors.Is(err, ErrDamaged) || later == nil || !errors.Is(db.Err(), ErrDamaged) {
				t.Fatalf("byte %d: got %v, %v, then %v and %v", i, flaws, err, later, db.Err())
			}
		}
	}
}

func TestALaterFormatAndChangedKeysAreNoticed(t *testing.T) {
	later := sampleIndex()
	later[recordsStart-1]++
	if _, err := open(resealed(later)); !errors.Is(err, ErrNewer) {
		t.Errorf("got %v", err)
	}
	otherKeys := bytes.Replace(sampleIndex(), []byte(probe("Go")), []byte(strings.ToUpper(probe("Go"))), 1)
	if must(open(sampleIndex())).Rekeyed || !must(open(resealed(otherKeys))).Rekeyed {
		t.Error("only the index with other keys should be rekeyed")
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(sampleIndex())
	f.Add(indexBytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := open(resealed(data))
		if err != nil {
			return
		}
		db := Combine([]*Index{x}, nil, now)
		flaws, _ := db.Find(Query{Ecosystem: "Go", Name: "p", Version: "1.0.0"})
		for _, err := range []error{db.Err(), x.Verify(), x.EachCurrent(now, func(*Record) error { return nil })} {
			if err != nil && !errors.Is(err, ErrDamaged) {
				t.Errorf("got %v", err)
			}
		}
		for _, flaw := range flaws {
			if flaw.Severity.String() == "" {
				t.Errorf("got %v", flaw)
			}
		}
	})
}
