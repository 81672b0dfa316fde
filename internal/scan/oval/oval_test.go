package oval

import (
	"bytes"
	"compress/bzip2"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/scan/osv"
)

const sample = "testdata/com.oracle.elsa-all.xml"

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// convert returns a line for each record, and one for each of its packages.
func convert(document io.Reader) (lines []string, err error) {
	definitions := NewReader(document)
	for {
		data, err := definitions.Next()
		if errors.Is(err, io.EOF) {
			return lines, nil
		}
		if err != nil {
			return nil, err
		}
		var r record
		_, refused := osv.ParseRecord(data)
		if err := errors.Join(refused, json.Unmarshal(data, &r)); err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprint(r.ID, " ", r.Modified.Format(time.DateOnly), " ", r.DatabaseSpecific.Severity, " ", r.Upstream))
		for _, a := range r.Affected {
			fields := []string{a.Package.Ecosystem, a.Package.Name, a.Ranges[0].Events[1].Fixed, a.EcosystemSpecific.Module}
			lines = append(lines, strings.TrimSpace(strings.Join(fields, " ")))
		}
	}
}

func TestEachDefinitionBecomesARecord(t *testing.T) {
	want := []string{
		"ELSA-2099-1 2027-01-02 IMPORTANT [CVE-2099-1 CVE-2099-2]",
		"Oracle Linux:8 ciphers 1:1.1.1-9.el8",
		"Oracle Linux:9 ciphers 1:3.0.7-28.el9",
		"ELSA-2099-2 2027-01-03 CRITICAL [CVE-2099-3]",
		"Oracle Linux:9 ciphers/ksplice 2:3.0.7-30.ksplice1.el9",
		"Oracle Linux:9 ciphers/fips 10:3.0.7-30.el9_fips",
		"ELSA-2099-3 2027-01-04 MODERATE [CVE-2099-4]",
		"Oracle Linux:9 boot/aarch64 0:2.06-5.0.1.el9",
		"Oracle Linux:9 boot/x86_64 0:2.06-5.el9",
		"ELSA-2099-4 2027-01-05 LOW [CVE-2099-5]",
		"Oracle Linux:9 runtime 1:20.1.0-1.module+el9.4.0+1+abcdef12 runtime:20",
	}
	plain := string(readFile(t, sample))
	for name, document := range map[string]io.Reader{
		"plain":             strings.NewReader(plain),
		"compressed":        bzip2.NewReader(bytes.NewReader(readFile(t, sample+".bz2"))),
		"saved on Windows":  strings.NewReader("\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n")),
		"on one line":       strings.NewReader(strings.ReplaceAll(plain, "\n", "")),
		"without its tests": strings.NewReader(plain[:strings.Index(plain, "<tests")]),
	} {
		got, err := convert(document)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func documentWith(platform, criteria string) string {
	return `<oval_definitions><definitions><definition id="d"><metadata><affected><platform>` + platform + `</platform></affected>
		<reference source="elsa" ref_id="ELSA-1"/></metadata>` + criteria + `</definition></definitions></oval_definitions>`
}

const aFix = `<criterion comment="a is earlier than 0:1-1.el9uek"/>`

func TestAConditionThatIsNotUnderstoodWidensAFix(t *testing.T) {
	for name, criteria := range map[string]string{
		"an unknown test": `<criteria operator="AND"><criterion comment="the moon is full"/>` + aFix + `</criteria>`,
		"an alternative":  `<criteria operator="OR"><criterion comment="Module a:1 is enabled"/>` + aFix + `</criteria>`,
	} {
		got, err := convert(strings.NewReader(documentWith("Oracle Linux 9", criteria)))
		if err != nil || len(got) != 2 || got[1] != "Oracle Linux:9 a/uek 0:1-1.el9uek" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestWhatCannotBeConvertedIsRefused(t *testing.T) {
	whole := string(readFile(t, sample))
	for want, document := range map[string]string{
		"no OVAL definitions":       "",
		"starts with <html>":        "<html></html>",
		"unexpected EOF":            whole[:strings.Index(whole, "</definitions>")],
		"only Oracle Linux's":       strings.ReplaceAll(whole, `source="elsa"`, `source="RHSA"`),
		"no version that fixes it":  strings.Replace(whole, "is earlier than", "is older than", 1),
		"negates a criterion":       documentWith("Oracle Linux 9", `<criteria negate="true">`+aFix+`</criteria>`),
		"doesn't say which release": documentWith("", "<criteria>"+aFix+"</criteria>"),
		"limit of 64 MiB":           documentWith(strings.Repeat("x", maxElementBytes+1<<17), ""),
	} {
		if _, err := convert(strings.NewReader(document)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestADefinitionIsYieldedBeforeTheRestIsRead(t *testing.T) {
	start, rest, _ := strings.Cut(string(readFile(t, sample)), "<definitions>")
	definitions, _, _ := strings.Cut(rest, "</definitions>")
	document := strings.NewReader(start + "<definitions>" + strings.Repeat(definitions, 200))
	if _, err := NewReader(document).Next(); err != nil {
		t.Fatal(err)
	}
	if read := document.Size() - int64(document.Len()); read > 128<<10 {
		t.Errorf("%d of %d bytes were read", read, document.Size())
	}
}

func TestOraclesOwnDefinitionsAreConverted(t *testing.T) {
	file, err := os.Open("../../../../shared/data/scanner/advisories/com.oracle.elsa-all.xml.bz2")
	if err != nil {
		t.Skip("this extra test needs an excerpt of Oracle's feed, which isn't part of the repository")
	}
	defer file.Close()
	lines, err := convert(bzip2.NewReader(file))
	for _, want := range []string{
		"ELSA-2007-0057 2007-06-26 MODERATE [CVE-2007-0493 CVE-2007-0494]",
		"Oracle Linux:5 bind-libs/x86_64 30:9.3.3-8.el5",
		"Oracle Linux:8 hivex/aarch64 0:1.3.18-21.module+el8.7.0+21037+8ee66348 virt:kvm_utils",
	} {
		if !strings.Contains(strings.Join(lines, "\n"), want) {
			t.Errorf("%q is not in %q, %v", want, lines, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(readFile(f, sample))
	f.Add([]byte(documentWith("Oracle Linux 9", "<criteria>"+aFix+"</criteria>")))
	f.Fuzz(func(t *testing.T, document []byte) {
		definitions := NewReader(bytes.NewReader(document))
		for {
			data, err := definitions.Next()
			if err != nil {
				return
			}
			if !json.Valid(data) {
				t.Fatalf("this is not JSON: %s", data)
			}
		}
	})
}
