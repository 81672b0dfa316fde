package external

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"time"

	"go.etcd.io/bbolt"
)

const redHatBucket = "Red Hat"

// trivyDatabase is the table of contents of Trivy's database. Trivy calls an image clean when
// it has no advisories for it, and its report doesn't tell the two apart.
type trivyDatabase struct {
	built time.Time
	// filled has "debian 12" for a release with records, and "go::" for a language.
	filled map[string]bool
}

func (d trivyDatabase) coversSystem(os system) bool {
	bucket := os.distribution().bucket
	return bucket != "" && !os.isUnnumbered() && d.filled[strings.TrimSpace(bucket+" "+os.release())]
}

func (d trivyDatabase) coversLanguage(l language) bool {
	return l.bucket != "" && d.filled[l.bucket+"::"]
}

func readTrivyDatabase(folder string) (trivyDatabase, error) {
	data, err := os.ReadFile(filepath.Join(folder, "metadata.json"))
	if err != nil {
		return trivyDatabase{}, err
	}
	var metadata struct {
		Version   int
		UpdatedAt time.Time
	}
	if err := json.Unmarshal(data, &metadata); err != nil {
		return trivyDatabase{}, fmt.Errorf("metadata.json: %w", err)
	}
	if metadata.Version != 2 {
		return trivyDatabase{}, fmt.Errorf("it has the unknown schema version %d", metadata.Version)
	}
	filled, err := filledBuckets(filepath.Join(folder, "trivy.db"))
	if err == nil && !filled["vulnerability"] {
		err = errors.New("it holds no records")
	}
	return trivyDatabase{metadata.UpdatedAt, filled}, err
}

func filledBuckets(file string) (filled map[string]bool, err error) {
	// bbolt maps the file and trusts it, so damage shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	db, err := bbolt.Open(file, 0, &bbolt.Options{ReadOnly: true, Timeout: 10 * time.Second})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	filled = map[string]bool{}
	err = db.View(func(tx *bbolt.Tx) error {
		err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if first, _ := bucket.Cursor().First(); first != nil {
				filled[strings.SplitAfter(string(name), "::")[0]] = true
			}
			return nil
		})
		return errors.Join(err, addRedHatReleases(tx, filled))
	})
	return filled, err
}

var redHatProduct = regexp.MustCompile(`:redhat:enterprise_linux:(\d+)`)

// addRedHatReleases reads the list of products, as all of Red Hat's releases share a bucket.
func addRedHatReleases(tx *bbolt.Tx, filled map[string]bool) error {
	index := tx.Bucket([]byte("Red Hat CPE"))
	if !filled[redHatBucket] || index == nil || index.Bucket([]byte("cpe")) == nil {
		return nil
	}
	return index.Bucket([]byte("cpe")).ForEach(func(_, product []byte) error {
		if match := redHatProduct.FindSubmatch(product); match != nil {
			filled[redHatBucket+" "+string(match[1])] = true
		}
		return nil
	})
}
