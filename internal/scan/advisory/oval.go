package advisory

import (
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/scan/oval"
)

const (
	// OracleFeed is where Oracle publishes its bulletins, as OSV has none for Oracle Linux.
	OracleFeed = "https://linux.oracle.com/security/oval/" + oracleFile
	oracleFile = "com.oracle.elsa-all.xml.bz2"

	maxOVALBytes = 8 << 30
)

func isOVAL(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".bz2"), ".xml")
}

// hasOracleName tells Oracle's unpacked files from other XML that a directory may hold.
func hasOracleName(name string) bool {
	return isOVAL(name) && strings.HasPrefix(strings.ToLower(path.Base(name)), "com.oracle.elsa")
}

func isBzip2(name string) bool { return strings.EqualFold(path.Ext(name), ".bz2") }

// oval reads one OVAL file as a collection. It also returns when the file was generated.
func (in *reader) oval(ctx context.Context, file string, compressed bool, wrap wrapError) (*osv.Tally, time.Time, error) {
	opened, err := os.Open(file)
	if err != nil {
		return nil, time.Time{}, wrap(err)
	}
	defer opened.Close()
	document := &io.LimitedReader{R: opened, N: maxOVALBytes}
	if compressed {
		document.R = bzip2.NewReader(opened)
	}
	definitions := oval.NewReader(interrupt.Reader(ctx, document))
	tally := &osv.Tally{}
	for {
		data, err := definitions.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		record, err := wrap.parse(data, explainOVAL(err, document))
		if err != nil {
			return nil, time.Time{}, err
		}
		if err := in.take(record, tally); err != nil {
			return nil, time.Time{}, err
		}
	}
	// bzip2 checks a block only at its end, so the last definitions aren't verified yet.
	if _, err := io.Copy(io.Discard, interrupt.Reader(ctx, document)); err != nil {
		return nil, time.Time{}, wrap(err)
	}
	return tally, definitions.Generated, nil
}

func explainOVAL(err error, document *io.LimitedReader) error {
	if err != nil && document.N == 0 {
		return fmt.Errorf("it unpacks to more than the limit of %d GiB", maxOVALBytes>>30)
	}
	return err
}
