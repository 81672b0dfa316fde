//go:build e2e

package e2e

import (
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// goRecord is what both scanners need of a record of the Go vulnerability database.
type goRecord struct {
	ID        string       `json:"id"`
	Modified  string       `json:"modified"`
	Withdrawn string       `json:"withdrawn,omitempty"`
	Affected  []goAffected `json:"affected"`
}

type goAffected struct {
	Package  json.RawMessage `json:"package"`
	Ranges   json.RawMessage `json:"ranges"`
	Specific json.RawMessage `json:"ecosystem_specific,omitempty"`
}

const everyVersion = `[{"type": "SEMVER", "events": [{"introduced": "0"}]}]`

// plainSymbol matches a function or a method in a symbol table, and captures its package, receiver and name.
var plainSymbol = regexp.MustCompile(`^([\w./-]*?[\w-]+)\.(?:\(\*(\w+)\)\.)?([A-Z]\w*)$`)

// madeUpGoRecords returns a record for every twentieth function of a program, and so for many that another program lacks.
func madeUpGoRecords(program string) []goRecord {
	file := imagetest.Must(elf.Open(program))
	defer file.Close()
	info := imagetest.Must(buildinfo.ReadFile(program))
	var records []goRecord
	for i, symbol := range imagetest.Must(file.Symbols()) {
		match := plainSymbol.FindStringSubmatch(symbol.Name)
		if i%20 != 0 || match == nil || elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || strings.HasPrefix(match[1], "vendor/") {
			continue
		}
		module := "stdlib"
		for _, candidate := range append(info.Deps, &info.Main) {
			if strings.HasPrefix(match[1]+"/", candidate.Path+"/") {
				module = candidate.Path
			}
		}
		name := strings.TrimPrefix(match[2]+"."+match[3], ".")
		records = append(records, goRecord{
			ID:       fmt.Sprintf("GO-2099-%s-%d", filepath.Base(program), i),
			Modified: "2025-01-01T00:00:00Z",
			Affected: []goAffected{{
				Package:  fmt.Appendf(nil, `{"ecosystem": "Go", "name": %q}`, module),
				Specific: fmt.Appendf(nil, `{"imports": [{"path": %q, "symbols": [%q]}]}`, match[1], name),
			}},
		})
	}
	return records
}

// publishedGoRecords returns the Go database's own records, if there is a copy beside the checkout.
func publishedGoRecords() []goRecord {
	if _, err := os.Stat(publishedRecords); err != nil {
		return nil
	}
	published := feeds{}
	published.addPublished(os.DirFS(publishedRecords))
	var records []goRecord
	for id, data := range published["Go"] {
		var record goRecord
		imagetest.Check(json.Unmarshal(data, &record))
		if strings.HasPrefix(id, "GO-") && record.Withdrawn == "" {
			records = append(records, record)
		}
	}
	return records
}

// govulncheck returns the records of which it finds a symbol in a program.
func govulncheck(t *testing.T, database, program string) []string {
	t.Helper()
	output := clitest.Execute(t, "govulncheck", "-mode=binary", "-format=json", "-db=file://"+database, program).Exits(0).Stdout
	var ids []string
	for messages := json.NewDecoder(strings.NewReader(output)); messages.More(); {
		var message struct {
			Finding struct {
				OSV   string
				Trace []struct{ Function string }
			}
		}
		imagetest.Check(messages.Decode(&message))
		if trace := message.Finding.Trace; len(trace) > 0 && trace[0].Function != "" {
			ids = append(ids, message.Finding.OSV)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// govulncheck reads the symbol table, so it gets the programs unstripped. Outfit must agree without that table too.
func TestScannerMissesNothingThatGovulncheckFinds(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	imagetest.Check(os.RemoveAll(filepath.Join(p.folder, "advisories"))) // govulncheck wants each file named by its id
	programs := []string{installedAt(t, "regsync"), installedAt(t, "govulncheck"), installedAt(t, "conformance")}
	records := publishedGoRecords()
	files := slices.Clone(programs)
	for _, program := range programs {
		records = append(records, madeUpGoRecords(program)...)
		stripped := filepath.Join(t.TempDir(), filepath.Base(program)+"-stripped")
		clitest.Execute(t, "strip", "-o", stripped, program).Exits(0)
		files = append(files, stripped)
	}
	// The programs are recent, so few records would apply to their versions.
	for _, record := range records {
		for i := range record.Affected {
			record.Affected[i].Ranges = []byte(everyVersion)
		}
		p.write("advisories/"+record.ID+".json", string(imagetest.Must(json.Marshal(record))))
	}
	p.scannedImage([]imagetest.Layer{realFiles(t, files...)})
	p.outfit("lock").Exits(0)
	report := clitest.Decode[struct {
		Images []struct {
			Findings []struct {
				ID, Path    string
				NotAffected string `json:"not_affected"`
			}
		}
	}](p.outfit("mirror", "--json"))
	applying := map[string][]string{}
	excused := map[string]int{}
	for _, finding := range report.Images[0].Findings {
		name := filepath.Base(finding.Path)
		if finding.NotAffected == "" {
			applying[name] = append(applying[name], finding.ID)
		} else {
			excused[name]++
		}
	}
	for _, program := range programs {
		theirs := govulncheck(t, filepath.Join(p.folder, "advisories"), program)
		for _, name := range []string{filepath.Base(program), filepath.Base(program) + "-stripped"} {
			missed := slices.DeleteFunc(slices.Clone(theirs), func(id string) bool { return slices.Contains(applying[name], id) })
			t.Logf("%s: govulncheck finds %d records; for Outfit %d apply and %d don't", name, len(theirs), len(applying[name]), excused[name])
			if len(missed) > 0 || len(theirs) < 50 || excused[name] == 0 {
				t.Errorf("%s: Outfit misses %q", name, missed)
			}
		}
	}
}

// The made-up record stands in for go-git's published ones where there is no copy of the Go database.
func TestOutfitsOwnProgramsPassItsGate(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("advisories/go-git.json", string(imagetest.Advisory("SAMPLE-1", "Go", "github.com/go-git/go-git/v5", "5.19.1", "high")))
	if published, err := os.ReadFile(filepath.Join(publishedRecords, "go.zip")); err == nil {
		p.write("advisories/go.zip", string(published))
	}
	p.scannedImage([]imagetest.Layer{realFiles(t, imagetest.Must(filepath.Glob(builtOutfit+"*"))...)})
	p.outfit("mirror").Exits(0).Says("covered: Go")
}
