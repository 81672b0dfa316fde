package advisory

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func feedOf(tb testing.TB, records int) (source string, packages []string) {
	for i := range 120 {
		packages = append(packages, fmt.Sprint("package-", i))
	}
	var feed bytes.Buffer
	imagetest.Feed(&feed, records, packages)
	source = filepath.Join(tb.TempDir(), "all.zip")
	imagetest.WriteFile(source, feed.Bytes())
	return source, packages
}

// judge does what the gate does for one image, and returns the number of flaws.
func judge(tb testing.TB, l *Library, packages []string) (found int) {
	db := imagetest.Must(l.For(tb.Context(), []string{"Debian:12"}))
	for _, name := range packages {
		if db.Covers("Debian:12") {
			found += len(imagetest.Must(db.Find(osv.Query{Ecosystem: "Debian:12", Name: name, Version: "1.2.3-4+deb12u1"})))
		}
	}
	return found
}

func TestAGeneratedFeedSaysWhatItsFactsDo(t *testing.T) {
	const records = 3000
	source, packages := feedOf(t, records)
	l := Open(Options{Folder: t.TempDir(), Sources: []string{source}})
	defer l.Close()
	if found := judge(t, l, packages); found != 2*len(packages) {
		t.Errorf("found %d flaws in %d packages", found, len(packages))
	}
	db, missing := imagetest.Must(l.For(t.Context(), nil)), records
	for fact := range imagetest.FeedFlaws(records, packages) {
		for _, flaw := range imagetest.Must(db.Find(osv.Query{Ecosystem: "Debian:12", Name: fact.Package, Version: "0~~"})) {
			if flaw.ID == fact.ID && flaw.Fixed == fact.Fixed && flaw.Severity.String() == fact.Severity {
				missing--
			}
		}
	}
	if missing != 0 {
		t.Errorf("%d facts weren't found", missing)
	}
}

func BenchmarkLibrary(b *testing.B) {
	source, packages := feedOf(b, 250_000)
	options := Options{Sources: []string{source}}
	run := func(work func(*Library)) {
		l := Open(options)
		work(l)
		imagetest.Check(l.Close())
	}
	open := func(l *Library) { imagetest.Must(l.For(b.Context(), nil)) }
	folder := b.TempDir()
	b.Run("index", func(b *testing.B) {
		for b.Loop() {
			options.Folder = imagetest.Must(os.MkdirTemp(folder, ""))
			run(open)
		}
	})
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			run(open)
		}
	})
	b.Run("first image", func(b *testing.B) {
		for b.Loop() {
			run(func(l *Library) { judge(b, l, packages) })
		}
	})
	b.Run("later image", func(b *testing.B) {
		run(func(l *Library) {
			judge(b, l, packages)
			for b.Loop() {
				judge(b, l, packages)
			}
		})
	})
}
