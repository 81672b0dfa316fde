package scan

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/scan/oval"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestOracleLinuxIsHeldToTheBulletinsOfItsOwnBuilds(t *testing.T) {
	file := imagetest.Must(os.Open("oval/testdata/com.oracle.elsa-all.xml"))
	defer file.Close()
	var records [][]byte
	for definitions := oval.NewReader(file); ; {
		record, err := definitions.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		records = append(records, imagetest.Must(record, err))
	}
	db := databaseOf(records...)

	for _, c := range []struct{ release, platform, pkg, want string }{
		{"9.4", "linux/amd64", "ciphers 1:3.0.7-27.el9 x86_64", "CVE-2099-1 1:3.0.7-28.el9, CVE-2099-2 1:3.0.7-28.el9"},
		{"9.4", "linux/amd64", "ciphers 1:3.0.7-28.el9 x86_64", ""},
		{"9.4", "linux/amd64", "ciphers 3.5.0-1.el9 x86_64", "CVE-2099-1 1:3.0.7-28.el9, CVE-2099-2 1:3.0.7-28.el9"},
		{"8.10", "linux/amd64", "ciphers 1:1.1.1-9.el8 x86_64", ""},
		{"8.10", "linux/arm64", "ciphers 1:1.1.1-8.el8 aarch64", "CVE-2099-1 1:1.1.1-9.el8, CVE-2099-2 1:1.1.1-9.el8"},
		{"9.4", "linux/amd64", "ciphers 2:3.0.7-27.ksplice1.el9 x86_64", "CVE-2099-3 2:3.0.7-30.ksplice1.el9"},
		{"9.4", "linux/amd64", "ciphers 10:3.0.7-27.el9_fips x86_64", "CVE-2099-3 10:3.0.7-30.el9_fips"},
		{"9.4", "linux/amd64", "ciphers 0:1-1.el9_fips x86_64", "CVE-2099-3 10:3.0.7-30.el9_fips"},
		{"9.4", "linux/amd64", "boot 2.06-5.el9 noarch", ""},
		{"9.4", "linux/arm64/v8", "boot 2.06-5.el9 noarch", "CVE-2099-4 0:2.06-5.0.1.el9"},
		{"9.4", "unknown/unknown", "boot 2.06-5.el9 noarch", "CVE-2099-4 0:2.06-5.0.1.el9"},
		{"9.4", "linux/arm64", "boot 2.06-5.el9 x86_64", ""},
		{"9.4", "linux/amd64", "boot 2.06-4.el9 i686", "CVE-2099-4 0:2.06-5.el9"},
	} {
		fields := strings.Fields(c.pkg)
		pkg := newPackage(KindRPM, fields[0], fields[1])
		pkg.Architecture = fields[2]
		release := Release{ID: "ol", Version: c.release}
		installed := Installed{Package: pkg, Ecosystem: imagetest.Must(release.ecosystem(KindRPM))}
		assessment := Inventory{Release: release, Installed: []Installed{installed}}.Assess(Target{Platform: c.platform}, db)
		var found []string
		for _, finding := range assessment.Findings {
			found = append(found, finding.ID+" "+finding.Fixed)
		}
		if got := strings.Join(found, ", "); got != c.want || len(assessment.Gaps) > 0 {
			t.Errorf("%s on %s %s: found %q with the gaps %q, want %q", c.pkg, c.release, c.platform, got, assessment.Gaps, c.want)
		}
	}
}
