package journal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const journal = `{"project":"p","claims":{"/a":{"before":{"kind":"nothing"}},"/b":{"before":{"kind":"file","mode":"0640"}}}}
{"claims":{"/a":null}}
`

func folderWith(t *testing.T, journal string) string {
	folder := t.TempDir()
	imagetest.WriteFile(filepath.Join(folder, RecordFile), []byte(`{"ledger": 1}`))
	imagetest.WriteFile(filepath.Join(folder, journalFile), []byte(journal))
	return folder
}

func TestATornLastLineIsDroppedAndLaterLinesStayWhole(t *testing.T) {
	folder := folderWith(t, journal+`{"claims":{"/b":nu`)
	opened := imagetest.Must(Open(folder, "r1"))
	imagetest.Check(opened.Write(Change{Claims: map[resource.Path]*Claim{"/c": {}}}))
	record := imagetest.Must(Read(folder))
	if record.Project != "p" || len(record.Claims) != 2 || record.Claims["/b"].Before.Mode != 0o640 || record.Claims["/c"] == nil {
		t.Errorf("got %+v", record)
	}
	imagetest.Check(opened.Close())
}

func TestACrashWhileCompactingChangesNothing(t *testing.T) {
	folder := folderWith(t, journal)
	want := imagetest.Must(new(imagetest.Must(Read(folder))).Revision())
	imagetest.Check(imagetest.Must(Open(folder, "r1")).Close())
	imagetest.WriteFile(filepath.Join(folder, journalFile), []byte(journal))
	if got := imagetest.Must(new(imagetest.Must(Read(folder))).Revision()); got != want {
		t.Error("the record changed")
	}
}

func TestDamageInTheMiddleIsAnErrorAndIsLeftForAPerson(t *testing.T) {
	folder := folderWith(t, "{oops\n"+journal)
	if _, err := Open(folder, "r1"); err == nil || !strings.Contains(err.Error(), "journal is damaged") {
		t.Errorf("got %v", err)
	}
	imagetest.Must(os.Stat(filepath.Join(folder, journalFile)))
}

func TestTheLockHasOneHolderAndEndsWithIt(t *testing.T) {
	folder := t.TempDir()
	first := imagetest.Must(Open(folder, "r1"))
	if _, err := Open(folder, "r1"); err == nil || !strings.Contains(err.Error(), "another apply") {
		t.Errorf("got %v", err)
	}
	imagetest.Check(first.Close())
	imagetest.Check(imagetest.Must(Open(folder, "r1")).Close())
}

func TestOnlyANewerFormatAsksForAnUpgrade(t *testing.T) {
	for name, read := range map[string]func(folder string) error{
		RecordFile:   func(folder string) error { _, err := Read(folder); return err },
		copyFile:     func(folder string) error { _, err := ReadCopy(folder); return err },
		fallbackFile: func(folder string) error { _, err := (&Ledger{folder: folder}).Fallback(); return err },
	} {
		for content, newer := range map[string]bool{`{"ledger": 3}`: true, `{"ledger": 0}`: false, `{"ledger": -1}`: false, `{}`: false, `null`: false} {
			folder := t.TempDir()
			imagetest.WriteFile(filepath.Join(folder, name), []byte(content))
			err := read(folder)
			if err == nil || strings.Contains(err.Error(), "upgrade Outfit") != newer || strings.Contains(err.Error(), name+" is damaged") == newer {
				t.Errorf("%s with %s: got %v", name, content, err)
			}
		}
	}
}
