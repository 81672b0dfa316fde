package imagetest

import (
	"archive/zip"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"
)

// FeedFlaw is what one record of a Feed says of Debian 12.
type FeedFlaw struct {
	// ID is the CVE. The record's own id is DEBIAN- and this.
	ID, Package string
	// Fixed is empty if there is no fix.
	Fixed string
	// Severity is low, medium, high or critical.
	Severity string
}

var feedVectors = map[string]string{
	"low":      "CVSS:3.1/AV:N/AC:H/PR:N/UI:N/S:U/C:L/I:N/A:N",
	"medium":   "CVSS:3.1/AV:L/AC:L/PR:N/UI:R/S:U/C:N/I:N/A:H",
	"high":     "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H",
	"critical": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H",
}

// FeedFlaws yields the facts of a Feed. If there are records enough, each of packages
// gets 20: 18 fixed before any real version, a low one with no fix, and a medium
// one fixed in 99:1.0-1. So the default policy finds two flaws in each, and accepts it.
func FeedFlaws(records int, packages []string) iter.Seq[FeedFlaw] {
	const each = 20
	severities := []string{"low", "medium", "medium", "high", "high", "critical"}
	return func(yield func(FeedFlaw) bool) {
		random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // it must repeat
		stride := max(records/max(each*len(packages), 1), 1)
		for i := range records {
			flaw := FeedFlaw{
				ID:       fmt.Sprintf("CVE-%d-%d", 2090+i%10, 10000+i/10),
				Package:  fmt.Sprintf("made-up-%d", random.IntN(records/each+1)),
				Fixed:    fmt.Sprintf("0~%d-%d+deb12u%d", random.IntN(40), 1+random.IntN(5), 1+random.IntN(9)),
				Severity: severities[random.IntN(len(severities))],
			}
			if n := i / stride; i%stride == 0 && n < each*len(packages) {
				flaw.Package = packages[n%len(packages)]
				switch n / len(packages) {
				case 0:
					flaw.Fixed = ""
					flaw.Severity = "low"
				case 1:
					flaw.Fixed = "99:1.0-1"
					flaw.Severity = "medium"
				}
			}
			if !yield(flaw) {
				return
			}
		}
	}
}

// Feed writes a zip of made-up records, shaped like those of OSV's Debian feed and dated
// an hour ago. But for that date, the same arguments give the same bytes.
func Feed(w io.Writer, records int, packages []string) {
	archive := zip.NewWriter(w)
	packer := Must(flate.NewWriter(nil, flate.BestSpeed))
	archive.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		packer.Reset(out)
		return packer, nil
	})
	modified := time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)
	for flaw := range FeedFlaws(records, packages) {
		Must(fmt.Fprintf(Must(archive.Create("DEBIAN-"+flaw.ID+".json")),
			`{"schema_version":"1.7.3","id":"DEBIAN-%[1]s","published":%[2]q,"modified":%[2]q,"upstream":[%[1]q],`+
				`"details":"This flaw is made up for a test. A crafted file makes the parser in %[3]s read past the end of a buffer, `+
				`which may crash the program or disclose a part of its memory to whoever supplied the file.",`+
				`"severity":[{"type":"CVSS_V3","score":%[4]q}],"affected":[%[5]s],`+
				`"references":[{"type":"ADVISORY","url":"https://tracker.example/%[1]s"}]}`,
			flaw.ID, modified, flaw.Package, feedVectors[flaw.Severity], flaw.affected()))
	}
	Check(archive.Close())
}

func (f FeedFlaw) affected() string {
	var entries []string
	for _, release := range []string{"11", "12", "13"} {
		events := `{"introduced":"0"}`
		if f.Fixed != "" {
			events += fmt.Sprintf(`,{"fixed":%q}`, strings.Replace(f.Fixed, "deb12", "deb"+release, 1))
		}
		entries = append(entries, fmt.Sprintf(`{"package":{"name":%[1]q,"ecosystem":"Debian:%[2]s","purl":"pkg:deb/debian/%[1]s?arch=source"},`+
			`"ranges":[{"type":"ECOSYSTEM","events":[%[3]s]}],"ecosystem_specific":{"urgency":"not yet assigned"}}`, f.Package, release, events))
	}
	return strings.Join(entries, ",")
}
