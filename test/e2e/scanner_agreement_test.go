//go:build e2e

package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/scan/osv"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const publishedRecords = "../../../shared/data/osv"

// feeds are records by their id, under the name of each ecosystem that they are for.
type feeds map[string]map[string][]byte

func (f feeds) add(data []byte) {
	var record struct {
		ID       string
		Affected []struct{ Package struct{ Ecosystem string } }
	}
	imagetest.Check(json.Unmarshal(data, &record))
	for _, affected := range record.Affected {
		if family := osv.Family(affected.Package.Ecosystem); f[family] != nil {
			f[family][record.ID] = data
		} else if family != "" {
			f[family] = map[string][]byte{record.ID: data}
		}
	}
}

// madeUp adds records on either side of a version: one that it fixes, and one for it alone.
func (f feeds) madeUp(ecosystem, name, version string) {
	for kind, events := range map[string]string{
		"FIXED": fmt.Sprintf(`{"introduced": "0"}, {"fixed": %q}`, version),
		"ONLY":  fmt.Sprintf(`{"introduced": %q}, {"last_affected": %[1]q}`, version),
	} {
		sum := sha256.Sum256([]byte(ecosystem + name + version))
		f.add(fmt.Appendf(nil, `{"id": "SAMPLE-%s-%x", "modified": "2025-01-01T00:00:00Z", "affected": [{"package": {"ecosystem": %q, "name": %q},
			"ranges": [{"type": "ECOSYSTEM", "events": [%s]}]}]}`, kind, sum[:6], ecosystem, name, events))
	}
}

func (f feeds) addFor(inventory scan.Inventory) {
	for _, pkg := range inventory.Installed {
		f.madeUp(pkg.Ecosystem, pkg.Source, pkg.SourceVersion)
	}
}

func (f feeds) addPublished(files fs.FS) {
	imagetest.Check(fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		switch filepath.Ext(name) {
		case ".zip":
			data := imagetest.Must(fs.ReadFile(files, name))
			f.addPublished(imagetest.Must(zip.NewReader(bytes.NewReader(data), int64(len(data)))))
		case ".json":
			if data := imagetest.Must(fs.ReadFile(files, name)); bytes.Contains(data, []byte(`"affected"`)) {
				f.add(data)
			}
		}
		return err
	}))
}

// write lays the feeds out as osv-scanner's cache, and as the project's advisories.
func (f feeds) write(p *project) {
	for family, records := range f {
		var out bytes.Buffer
		archive := zip.NewWriter(&out)
		for id, data := range records {
			imagetest.Must(imagetest.Must(archive.Create(id + ".json")).Write(data))
		}
		imagetest.Check(archive.Close())
		p.write("cache/osv-scanner/"+family+"/all.zip", out.String())
		p.write("advisories/"+family+".zip", out.String())
	}
}

type peerPackage struct {
	Package         struct{ Name, Version, Ecosystem string }
	Vulnerabilities []struct{ ID string }
	path            string
}

func (p *project) osvScanner(args ...string) (packages []peerPackage) {
	p.t.Helper()
	command := []string{"OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY=" + filepath.Join(p.folder, "cache"), "osv-scanner", "scan", args[0], "--offline", "--all-packages", "--all-vulns", "--format=json"}
	r := clitest.Execute(p.t, "env", append(command, args[1:]...)...)
	for _, result := range clitest.Decode[struct {
		Results []struct {
			Source   struct{ Path string }
			Packages []peerPackage
		}
	}](r).Results {
		for _, pkg := range result.Packages {
			pkg.path = result.Source.Path
			packages = append(packages, pkg)
		}
	}
	return packages
}

// match is a record that is held against a package at a path.
type match struct{ record, name, path string }

// matchOf writes names alike whatever their case and separators. osv-scanner finds all of npm's
// packages at one path.
func matchOf(record, name, path string) match {
	path, _, _ = strings.Cut(path, "/node_modules/")
	return match{record, osv.KeyOf("PyPI", name).Name, path}
}

// explanation returns why only one of the two has a match, or "".
func explanation(m match, onlyOurs bool, inventory scan.Inventory) string {
	is := func(fits func(scan.Installed) bool) bool {
		return slices.ContainsFunc(inventory.Installed, func(pkg scan.Installed) bool { return matchOf(m.record, pkg.Source, pkg.Path) == m && fits(pkg) })
	}
	switch {
	case is(func(pkg scan.Installed) bool { return pkg.Kind == scan.KindDeb && pkg.Version != pkg.SourceVersion }):
		return "osv-scanner pairs a source's name with the binary package's version"
	case onlyOurs && slices.Contains([]string{"/opt/grype", "/opt/osv-scanner", "/opt/trivy"}, m.path):
		return "osv-scanner can't read a Go program whose segments were reordered"
	case m == matchOf(m.record, "github.com/anchore/grype", "/opt/mended"):
		return "osv-scanner doesn't read a Go program's own version from its linker flags"
	case onlyOurs && is(func(pkg scan.Installed) bool { return pkg.Kind == scan.KindMaven && len(pkg.Guesses) > 0 }):
		return "Outfit tries more names for a jar with no Maven identity"
	default:
		return ""
	}
}

func TestScannerAgreesWithOSVScanner(t *testing.T) {
	t.Parallel()
	minimal := imagetest.Plain(imagetest.Tar(imagetest.Debian("base-files 12")...))
	hostRoot := filepath.Dir(filepath.Dir(busyboxPath))
	t.Run("postgres", func(t *testing.T) { compareWithOSVScanner(t, postgresLayer()) })
	t.Run("host", func(t *testing.T) {
		compareWithOSVScanner(t, tarLayer(t, "--create", "-C", hostRoot, "."))
	})
	t.Run("languages", func(t *testing.T) { compareWithOSVScanner(t, append(languageLayers(t), minimal)...) })
	t.Run("programs", func(t *testing.T) {
		modules := map[string][]scan.Package{}
		for _, pkg := range compareWithOSVScanner(t, minimal, programsLayer(t)).Installed {
			modules[pkg.Path] = append(modules[pkg.Path], pkg.Package)
		}
		if diff := cmp.Diff(modules["/opt/mended"], modules["/opt/grype"]); diff != "" || len(modules["/opt/trivy"]) < 100 {
			t.Errorf("Trivy has %d modules\n%s", len(modules["/opt/trivy"]), diff)
		}
	})
}

func compareWithOSVScanner(t *testing.T, layers ...imagetest.Layer) scan.Inventory {
	p, records, inventory := newProject(t), feeds{}, takeInventory(t, layers...)
	archive := p.scannedImage(layers)
	// Records are made for what either finds, so a package that one misses is a difference.
	records.addFor(inventory)
	records.write(p)
	for _, found := range p.osvScanner("image", "--archive", archive) {
		if pkg := found.Package; pkg.Version != "" && pkg.Version != "unknown" && pkg.Version != "(devel)" {
			records.madeUp(pkg.Ecosystem, pkg.Name, pkg.Version)
		}
	}
	if _, err := os.Stat(publishedRecords); err == nil {
		records.addPublished(os.DirFS(publishedRecords))
	}
	records.write(p)
	theirs, published := matchesOf(p.osvScanner("image", "--archive", archive)), 0
	for m := range theirs {
		if !strings.HasPrefix(m.record, "SAMPLE-") {
			published++
		}
	}
	explained := map[string]int{}
	for m, onlyOurs := range differences(p, theirs) {
		reason := explanation(m, onlyOurs, inventory)
		if explained[reason]++; reason == "" {
			t.Errorf("%v is found by only one; by Outfit: %t", m, onlyOurs)
		}
	}
	t.Logf("%d packages; osv-scanner has %d matches, %d with published records; differences: %v", len(inventory.Installed), len(theirs), published, explained)
	if len(theirs) < 50 || len(inventory.Gaps) > 0 {
		t.Errorf("osv-scanner has %d matches, and Outfit the gaps %q", len(theirs), inventory.Gaps)
	}
	return inventory
}

func matchesOf(packages []peerPackage) map[match]bool {
	matches := map[match]bool{}
	for _, found := range packages {
		for _, flaw := range found.Vulnerabilities {
			matches[matchOf(flaw.ID, found.Package.Name, found.path)] = true
		}
	}
	return matches
}

// differences runs Outfit, whose one finding may stand for several records. It returns the matches
// that only one has, and whether that is Outfit.
func differences(p *project, theirs map[match]bool) map[match]bool {
	p.outfit("lock").Exits(0)
	report := clitest.Decode[struct {
		Images []struct {
			Findings []struct {
				ID, Package, Source, Path string
				Aliases                   []string
			}
		}
	}](p.outfit("mirror", "--json"))
	different := map[match]bool{}
	for m := range theirs {
		different[m] = false
	}
	for _, finding := range report.Images[0].Findings {
		name, shared := finding.Package, false
		if finding.Source != "" {
			name = finding.Source
		}
		for _, id := range append(finding.Aliases, finding.ID) {
			shared = shared || theirs[matchOf(id, name, finding.Path)]
			delete(different, matchOf(id, name, finding.Path))
		}
		if !shared {
			different[matchOf(finding.ID, name, finding.Path)] = true
		}
	}
	return different
}
