// Package scannertest makes what scanners and signature checks need in tests: databases
// for the real Trivy and Grype, a stand-in for Zot's search, and a signer. As in imagetest,
// a mistake panics.
package scannertest

import (
	"cmp"
	"encoding/json"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// Flaw is a made-up flaw in all versions before Fixed, or in all if that is empty.
type Flaw struct {
	// Package is a source package of Debian 12, and Severity a word in any letter case.
	ID, Package, Fixed, Severity string
	// Go makes Package a Go module, or stdlib.
	Go bool
}

// TrivyDB writes a database under folder, in place of any that is there, and returns the
// environment that makes Trivy use it.
func TrivyDB(folder string, built time.Time, flaws iter.Seq[Flaw]) []string {
	folder = imagetest.Must(filepath.Abs(folder))
	imagetest.Check(os.RemoveAll(filepath.Join(folder, "db")))
	imagetest.WriteFile(filepath.Join(folder, "db", "metadata.json"), imagetest.Must(json.Marshal(struct {
		Version                             int
		UpdatedAt, NextUpdate, DownloadedAt time.Time
	}{2, built, built.Add(24 * time.Hour), built})))

	db := imagetest.Must(bbolt.Open(filepath.Join(folder, "db", "trivy.db"), 0o600, &bbolt.Options{NoSync: true}))
	// bbolt splits no page before a commit, so keys in any other order take quadratic time.
	sorted := slices.SortedFunc(flaws, func(a, b Flaw) int { return cmp.Compare(a.ID, b.ID) })
	imagetest.Check(db.Update(func(tx *bbolt.Tx) error {
		ratings := bucket(tx, "vulnerability")
		for _, flaw := range sorted {
			put(ratings, flaw.ID, struct{ Severity string }{flaw.upperSeverity()})
		}
		slices.SortStableFunc(sorted, func(a, b Flaw) int { return cmp.Compare(a.Package, b.Package) })
		for _, flaw := range sorted {
			putAdvisory(tx, flaw)
		}
		return nil
	}))
	imagetest.Check(db.Close())
	return []string{"TRIVY_CACHE_DIR=" + folder, "TRIVY_SKIP_DB_UPDATE=true", "TRIVY_SKIP_JAVA_DB_UPDATE=true"}
}

func (f Flaw) upperSeverity() string { return strings.ToUpper(cmp.Or(f.Severity, "unknown")) }

func putAdvisory(tx *bbolt.Tx, flaw Flaw) {
	var advisory struct {
		FixedVersion       string   `json:",omitempty"`
		PatchedVersions    []string `json:",omitempty"`
		VulnerableVersions []string `json:",omitempty"`
	}
	source := "go::Made up"
	switch {
	case !flaw.Go:
		source = "debian 12"
		advisory.FixedVersion = flaw.Fixed
	case flaw.Fixed == "":
		advisory.VulnerableVersions = []string{">=0"}
	default:
		advisory.VulnerableVersions = []string{"<" + flaw.Fixed}
		advisory.PatchedVersions = []string{flaw.Fixed}
	}
	put(imagetest.Must(bucket(tx, source).CreateBucketIfNotExists([]byte(flaw.Package))), flaw.ID, advisory)
	if sources := bucket(tx, "data-source"); sources.Get([]byte(source)) == nil {
		put(sources, source, struct{ ID, Name string }{"test", "Made up"})
	}
}

func bucket(tx *bbolt.Tx, name string) *bbolt.Bucket {
	return imagetest.Must(tx.CreateBucketIfNotExists([]byte(name)))
}

func put[T any](bucket *bbolt.Bucket, key string, value T) {
	imagetest.Check(bucket.Put([]byte(key), imagetest.Must(json.Marshal(value))))
}
