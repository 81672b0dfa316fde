//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/scan/sbom"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestScannerBillsAreReadByOtherTools(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	inventory := takeInventory(t, append(languageLayers(t), postgresLayer(),
		realFiles(t, installedAt(t, "regsync"), scalibrSample(t, "language/rust/cargoauditable/testdata/uses_serde_json/uses_serde_json")))...)
	records := feeds{}
	records.addFor(inventory)
	records.write(p)
	for format, name := range map[sbom.Format]string{sbom.CycloneDX: "bom.cdx.json", sbom.SPDX: "bom.spdx.json"} {
		var document bytes.Buffer
		imagetest.Check(sbom.Write(&document, format, sbom.Subject{Name: "app", Digest: digest.FromString("app"), Platform: "linux/amd64", Created: time.Now()}, inventory))
		p.write(name, document.String())
		for tool, read := range map[string]func(*project, string) []string{"trivy": readByTrivy, "grype": readByGrype, "osv-scanner": readByOSVScanner} {
			got := read(p, filepath.Join(p.folder, name))
			for _, pkg := range inventory.Installed {
				if want := asReadBy(tool, pkg); !slices.Contains(got, want) {
					t.Errorf("%s lacks %q in %s", tool, want, name)
				}
			}
		}
	}
}

// asReadBy is the name and version that a tool must report for a package.
func asReadBy(tool string, pkg scan.Installed) string {
	if tool == "trivy" { // only it reports the source that it understood
		return known(pkg.Source, pkg.SourceVersion)
	}
	return known(pkg.Name, pkg.Version)
}

func known(name, version string) string {
	return strings.ToLower(name) + " " + strings.TrimPrefix(version, "v")
}

func readByTrivy(p *project, file string) (packages []string) {
	report := clitest.Decode[struct {
		Metadata struct{ OS struct{ Family, Name string } }
		Results  []struct {
			Packages []struct {
				Name, Version, SrcName, SrcVersion, SrcRelease string
				SrcEpoch                                       uint
			}
		}
	}](clitest.Execute(p.t, "trivy", "sbom", "--scanners=license", "--list-all-pkgs", "--format=json", "--offline-scan",
		"--skip-version-check", "--disable-telemetry", "--cache-dir", p.t.TempDir(), file).Exits(0))
	if system := report.Metadata.OS; system.Family != "debian" || system.Name != "12" {
		p.t.Errorf("Trivy takes the system for %+v", system)
	}
	for _, result := range report.Results {
		for _, pkg := range result.Packages {
			source := strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%d:%s-%s", pkg.SrcEpoch, pkg.SrcVersion, pkg.SrcRelease), "0:"), "-")
			packages = append(packages, known(cmp.Or(pkg.SrcName, pkg.Name), cmp.Or(source, pkg.Version)))
		}
	}
	return packages
}

// readByGrype gives it a database with no records, and has it write down what it read.
func readByGrype(p *project, file string) (packages []string) {
	cache := p.t.TempDir()
	database := filepath.Join(cache, "vulnerability.db")
	clitest.Execute(p.t, "sqlite3", database, `create table db_metadata (build_timestamp datetime, model integer, revision integer, addition integer);
		insert into db_metadata values ('2025-01-01 00:00:00+00:00', 6, 1, 4)`).Exits(0)
	grype := func(args ...string) clitest.Result {
		settings := strings.Fields("GRYPE_CHECK_FOR_APP_UPDATE=false GRYPE_DB_AUTO_UPDATE=false GRYPE_DB_VALIDATE_AGE=false")
		return clitest.Execute(p.t, "env", slices.Concat(settings, []string{"GRYPE_DB_CACHE_DIR=" + cache, "grype"}, args)...).Exits(0)
	}
	grype("db", "import", database)
	type named struct{ Group, Name, Version string }
	if system := clitest.Decode[struct{ Distro named }](grype("sbom:"+file, "--output=json")).Distro; system != (named{"", "debian", "12"}) {
		p.t.Errorf("Grype takes the system for %+v", system)
	}
	for _, pkg := range clitest.Decode[struct{ Components []named }](grype("sbom:"+file, "--output=cyclonedx-json")).Components {
		packages = append(packages, known(pkg.Name, pkg.Version), known(pkg.Group+":"+pkg.Name, pkg.Version))
	}
	return packages
}

func readByOSVScanner(p *project, file string) (packages []string) {
	for _, found := range p.osvScanner("source", "--lockfile", file) {
		packages = append(packages, known(found.Package.Name, found.Package.Version))
	}
	return packages
}
