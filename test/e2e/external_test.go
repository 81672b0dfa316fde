//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/scan/external"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

type assessor interface {
	Assess(context.Context, external.Image) (policy.Assessment, error)
}

// realScanner is Trivy or Grype.
type realScanner struct {
	name, cacheVariable string
	open                func(external.Options) assessor
	database            func(folder string, built time.Time, flaws iter.Seq[scannertest.Flaw]) []string
}

var (
	realTrivy = realScanner{"trivy", "TRIVY_CACHE_DIR", func(o external.Options) assessor { return external.NewTrivy(o) }, scannertest.TrivyDB}
	realGrype = realScanner{"grype", "GRYPE_DB_CACHE_DIR", func(o external.Options) assessor { return external.NewGrype(o) }, scannertest.GrypeDB}

	debianFlaws = []scannertest.Flaw{
		{ID: "CVE-2099-0001", Package: "openssl", Fixed: "3.0.13-1", Severity: "high"},
		{ID: "CVE-2099-0002", Package: "openssl", Severity: "low"},
		{ID: "CVE-2099-0003", Package: "jq", Fixed: "1.7-1"},
	}
	debianFindings = []policy.Finding{
		{ID: "CVE-2099-0001", Package: "libssl3", Source: "openssl", Path: "/var/lib/dpkg/status", Version: "3.0.11-1", Fixed: "3.0.13-1", Severity: policy.High},
		{ID: "CVE-2099-0002", Package: "libssl3", Source: "openssl", Path: "/var/lib/dpkg/status", Version: "3.0.11-1", Severity: policy.Low},
		{ID: "CVE-2099-0003", Package: "jq", Path: "/var/lib/dpkg/status", Version: "1.6-1", Fixed: "1.7-1"},
	}
)

func withEachScanner(t *testing.T, test func(*testing.T, realScanner)) {
	t.Parallel()
	for _, s := range []realScanner{realTrivy, realGrype} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func (s realScanner) offline(t *testing.T, built time.Time, flaws ...scannertest.Flaw) assessor {
	return s.open(external.Options{Offline: true, Env: s.database(t.TempDir(), built, slices.Values(flaws))})
}

// scannableDebian is imagetest.Debian for a release, with the file by which Trivy knows Debian.
func scannableDebian(release string, packages ...string) []string {
	entries := imagetest.Debian(packages...)
	for i, entry := range entries {
		entries[i] = strings.Replace(entry, `VERSION_ID="12"`, "VERSION_ID="+release, 1)
	}
	return append(entries, "etc/debian_version="+release+".4\n")
}

func flawedDebian() []string {
	return scannableDebian("12", "libssl3 3.0.11-1\nSource: openssl", "jq 1.6-1", "sed 4.9-1")
}

func scannableAlpine(version string) []string {
	return []string{
		"etc/os-release=ID=alpine\nVERSION_ID=" + version + "\n", "etc/alpine-release=" + version + "\n",
		"lib/apk/db/installed=P:musl\nV:1.2.5-r0\nA:x86_64\no:musl\n\n",
	}
}

func imageToScan(t *testing.T, entries ...string) external.Image {
	stored := imagetest.Layout(t.TempDir())
	return viewOf(t, stored, stored.Image("arm64", v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(entries...))))
}

// viewOf lists one manifest in a layout of its own, whose path could be mistaken for a reference.
func viewOf(t *testing.T, stored imagetest.Layout, manifest v1.Descriptor) external.Image {
	view := filepath.Join(t.TempDir(), "view:of@one")
	imagetest.Layout(view).Tag("only", manifest)
	imagetest.Check(os.Symlink(filepath.Join(string(stored), "blobs"), filepath.Join(view, "blobs")))
	return external.Image{Platform: "linux/arm64", Manifest: manifest.Digest, Layout: view}
}

func expectVerdict(t *testing.T, scanner assessor, img external.Image, want policy.Verdict, reason string) policy.Assessment {
	t.Helper()
	strict := policy.Policy{RejectAtOrAbove: policy.High, OnlyFixable: true, Unrated: policy.High, MaxAdvisoryAge: 7 * 24 * time.Hour}
	assessment, err := scanner.Assess(t.Context(), img)
	marked := assessment // judging marks the findings
	marked.Findings = slices.Clone(assessment.Findings)
	judged := strict.Judge([]string{"app"}, []policy.Assessment{marked}, time.Now())
	if err != nil {
		judged = policy.Failure(err)
	}
	if judged.Verdict != want || !strings.Contains(judged.Reason, reason) {
		t.Errorf("got %s: %s\nwant %s, with %q", judged.Verdict, judged.Reason, want, reason)
	}
	return assessment
}

func expectSame[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestExternalScannersJudgeImagesSideBySide(t *testing.T) {
	withEachScanner(t, func(t *testing.T, s realScanner) {
		built := time.Now().Add(-time.Hour).Truncate(time.Second)
		scanner := s.offline(t, built, debianFlaws...)
		clean, flawed := imageToScan(t, scannableDebian("12", "jq 1.7-1", "sed 4.9-1")...), imageToScan(t, flawedDebian()...)
		var scans sync.WaitGroup
		scans.Go(func() { expectVerdict(t, scanner, clean, policy.Accepted, "2 packages, no findings") })
		scans.Go(func() {
			expectSame(t, expectVerdict(t, scanner, flawed, policy.Rejected, "CVE-2099-0001"), policy.Assessment{
				Platform: "linux/arm64", Packages: 3, Findings: debianFindings,
				Covered: []policy.Covered{{Ecosystem: "Debian:12", Packages: 3, AdvisoryDate: built}},
			})
		})
		scans.Wait()
	})
}

func TestExternalScannersCallNothingCleanThatTheyCouldNotCheck(t *testing.T) {
	withEachScanner(t, func(t *testing.T, s realScanner) {
		scanner := s.offline(t, time.Now(), debianFlaws...)
		python := "usr/lib/python3/site-packages/six-1.0.dist-info/METADATA=Metadata-Version: 2.1\nName: six\nVersion: 1.0\n"
		for reason, entries := range map[string][]string{
			"no package was recognised":         {"hello=#!/bin/sh"},
			"no record at all for Debian:13":    scannableDebian("13", "jq 1.6-1"),
			"no record at all for Alpine:v3.99": scannableAlpine("3.99.0"),
			"no record at all for PyPI":         append(scannableDebian("12", "sed 4.9-1"), python),
			"checked no package of that":        scannableDebian("12"),
			"can't tell which distribution's":   {imagetest.Debian("jq 1.6-1")[2]},
		} {
			expectVerdict(t, scanner, imageToScan(t, entries...), policy.Unassessed, reason)
		}
	})
}

func TestExternalScannersFindFlawsInAGoProgram(t *testing.T) {
	withEachScanner(t, func(t *testing.T, s realScanner) {
		agent := imagetest.Must(os.ReadFile(builtOutfit + "-agent-linux-arm64"))
		img := imageToScan(t, "opt/agent="+string(agent))
		scanner := s.offline(t, time.Now(), scannertest.Flaw{ID: "CVE-2099-0004", Package: "stdlib", Fixed: "1.99.0", Severity: "critical", Go: true})
		got := expectVerdict(t, scanner, img, policy.Rejected, "CVE-2099-0004 (critical) in stdlib")
		if len(got.Findings) != 1 || got.Findings[0].Path != "/opt/agent" || got.Findings[0].Fixed != "1.99.0" ||
			len(got.Covered) != 1 || got.Covered[0].Ecosystem != "Go" || got.Packages < 10 || len(got.Gaps) > 0 {
			t.Errorf("got %+v", got)
		}
		expectVerdict(t, s.offline(t, time.Now(), debianFlaws...), img, policy.Unassessed, "no record at all for Go")
	})
}

func TestExternalScannersFindingsGetALayerAndYieldToVEX(t *testing.T) {
	withEachScanner(t, func(t *testing.T, s realScanner) {
		p := newProject(t)
		agent := imagetest.Must(os.ReadFile(builtOutfit + "-agent-linux-" + runtime.GOARCH))
		layout := imagetest.Layout(filepath.Join(p.folder, "image"))
		layout.Tag("1", layout.Image(runtime.GOARCH, v1.ImageConfig{},
			imagetest.Plain(imagetest.Tar(flawedDebian()...)),
			imagetest.Plain(imagetest.Tar("opt/agent="+string(agent)))))
		p.write("outfit.yaml", "outfit: 1\nname: lab\nimages: {app: 'oci:image:1'}\ngate: {scanner: "+s.name+"}\n")
		inGo := scannertest.Flaw{ID: "CVE-2099-0004", Package: "stdlib", Fixed: "1.99.0", Severity: "critical", Go: true}
		env := s.database(t.TempDir(), time.Now().Add(-time.Hour), slices.Values([]scannertest.Flaw{debianFlaws[0], inGo}))
		scan := slices.Concat(env, []string{builtOutfit, "-C", p.folder, "scan", "app", "--offline"})

		clitest.Execute(t, "env", scan...).Exits(3).Says(
			"upgrade openssl to 3.0.13-1 clears 1 finding, from layer 1 (",
			"upgrade stdlib to 1.99.0 clears 1 finding, from layer 2 (")

		p.write("vex.json", `{"@context": "https://openvex.dev/ns/v0.2.0", "timestamp": "2026-01-01T00:00:00Z", "statements": [
			{"vulnerability": {"name": "CVE-2099-0001"}, "status": "fixed", "products": [{"@id": "pkg:deb/debian/libssl3@3.0.11-1"}]},
			{"vulnerability": {"name": "CVE-2099-0004"}, "status": "fixed", "products": [
				{"@id": "pkg:golang/github.com/outfit/outfit", "subcomponents": [{"@id": "pkg:golang/stdlib"}]}]}]}`)
		p.edit("outfit.yaml", "gate: {", "gate: {vex: [vex.json], ")
		clitest.Execute(t, "env", scan...).Exits(0).Says("(2 not applicable)")
	})
}

func TestExternalScannersFailWithoutACurrentDatabase(t *testing.T) {
	withEachScanner(t, func(t *testing.T, s realScanner) {
		clean := imageToScan(t, scannableDebian("12", "sed 4.9-1")...)
		expectVerdict(t, s.offline(t, time.Now().AddDate(0, 0, -30), debianFlaws...), clean, policy.Failed, "past gate.max_advisory_age")
		expectVerdict(t, s.offline(t, time.Now()), clean, policy.Failed, "holds no records")
		missing := s.open(external.Options{Offline: true, Env: []string{s.cacheVariable + "=" + t.TempDir()}})
		expectVerdict(t, missing, clean, policy.Failed, "has its database\n  | ")
	})
}

func TestExternalScannersDistrustAReleasePastItsEndOfLife(t *testing.T) {
	t.Parallel()
	trivy := realTrivy.offline(t, time.Now(), debianFlaws...)
	expectVerdict(t, trivy, imageToScan(t, scannableDebian("9", "sed 4.9-1")...), policy.Unassessed, "end of life: debian 9.4")
	grype := editedGrype(t, "UPDATE operating_systems SET eol_date = '2020-01-01 00:00:00+00:00'")
	expectVerdict(t, grype, imageToScan(t, scannableDebian("12", "sed 4.9-1")...), policy.Unassessed, "end of life: debian 12")
}

func TestExternalGrypeMayNotTakeOneAlpineForAnother(t *testing.T) {
	t.Parallel()
	grype := editedGrype(t, `UPDATE packages SET ecosystem = 'apk';
		UPDATE operating_systems SET name = 'alpine', release_id = 'alpine', major_version = '3', minor_version = '20', codename = ''`)
	expectVerdict(t, grype, imageToScan(t, scannableAlpine("3.20.1")...), policy.Accepted, "1 package")
	expectVerdict(t, grype, imageToScan(t, scannableAlpine("3.2.1")...), policy.Unassessed, "no record at all for Alpine:v3.2")
}

func editedGrype(t *testing.T, sql string) assessor {
	folder, edited := t.TempDir(), filepath.Join(t.TempDir(), "edited.db")
	env := scannertest.GrypeDB(folder, time.Now(), slices.Values(debianFlaws))
	imagetest.Check(os.Rename(filepath.Join(folder, "6", "vulnerability.db"), edited))
	clitest.Execute(t, "sqlite3", edited, sql).Exits(0)
	clitest.Execute(t, "env", slices.Concat(env, []string{"grype", "db", "import", edited})...).Exits(0)
	return realGrype.open(external.Options{Offline: true, Env: env})
}

// An image's configuration names its layers' content, and Trivy takes its word for that.
func TestExternalTrivyLetsNoImageSpeakForAnothersLayer(t *testing.T) {
	t.Parallel()
	trivy, stored := realTrivy.offline(t, time.Now(), debianFlaws...), imagetest.Layout(t.TempDir())
	flawed, mislabelled := imagetest.Gzip(imagetest.Tar(flawedDebian()...)), imagetest.Gzip(imagetest.Tar(scannableDebian("12", "sed 4.9-1")...))
	mislabelled.DiffID = flawed.DiffID
	expectVerdict(t, trivy, viewOf(t, stored, stored.Image("arm64", v1.ImageConfig{User: "1"}, mislabelled)), policy.Accepted, "1 package")
	expectVerdict(t, trivy, viewOf(t, stored, stored.Image("arm64", v1.ImageConfig{}, flawed)), policy.Rejected, "CVE-2099-0001")
}

func TestExternalScannersIgnoreAmbientSettings(t *testing.T) {
	home, img := t.TempDir(), imageToScan(t, flawedDebian()...)
	trivySettings, grypeSettings := "severity: [CRITICAL]\n", "exclude: ['/var/**']\n"
	for name, content := range map[string]string{
		".trivyignore": "CVE-2099-0001\n", "trivy.yaml": trivySettings, ".trivy/modules/edit.wasm": "not a module",
		".grype.yaml": grypeSettings, ".grype/config.yaml": grypeSettings, ".config/grype/config.yaml": grypeSettings,
	} {
		imagetest.WriteFile(filepath.Join(home, name), []byte(content))
	}
	t.Chdir(home)
	ambient := []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home + "/.config",
		"TRIVY_SEVERITY=CRITICAL", "TRIVY_IGNORE_UNFIXED=true", "TRIVY_SKIP_DIRS=var", "TRIVY_PKG_TYPES=library",
		"TRIVY_IGNORE_STATUS=fixed", "TRIVY_VEX=repo", "TRIVY_DISTRO=debian/13", "TRIVY_IGNORE_POLICY=" + home + "/absent.rego",
		"GRYPE_ONLY_FIXED=true", "GRYPE_EXCLUDE=/var/**", "GRYPE_DISTRO=debian:13", "GRYPE_CONFIG=" + home + "/.grype.yaml",
		"GRYPE_VEX_DOCUMENTS=" + home + "/absent.json"}
	for _, s := range []realScanner{realTrivy, realGrype} {
		s.database(s.name, time.Now(), slices.Values(debianFlaws))
		scanner := s.open(external.Options{Offline: true, Env: append(slices.Clone(ambient), s.cacheVariable+"="+s.name)})
		got := expectVerdict(t, scanner, img, policy.Rejected, "CVE-2099-0001")
		expectSame(t, got.Findings, debianFindings)
		expectSame(t, got.Packages, 3)
	}

	// The files do hide flaws from a Grype that is run as it comes.
	var plain struct{ Matches []json.RawMessage }
	imagetest.Check(os.Symlink(img.Layout, "image"))
	output := clitest.Execute(t, "env", "GRYPE_DB_CACHE_DIR=grype", "GRYPE_DB_AUTO_UPDATE=false", "GRYPE_CHECK_FOR_APP_UPDATE=false",
		"grype", "oci-dir:image", "--output=json").Exits(0).Stdout
	imagetest.Check(json.Unmarshal([]byte(output), &plain))
	expectSame(t, len(plain.Matches), 0)
}

func TestExternalScannersAskOnlyForTheirDatabaseAndOfflineForNothing(t *testing.T) {
	withEachScanner(t, func(t *testing.T, s realScanner) {
		var downloads, others atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.Host, "127.0.0.1:") {
				downloads.Add(1)
			} else {
				others.Add(1)
			}
			w.WriteHeader(http.StatusNotFound)
		}))
		defer server.Close()
		clean := imageToScan(t, scannableDebian("12", "sed 4.9-1")...)
		withDatabaseOf := func(built time.Time) []string {
			return append(s.database(t.TempDir(), built, slices.Values(debianFlaws)),
				"HTTP_PROXY="+server.URL, "HTTPS_PROXY="+server.URL, "NO_PROXY=", "no_proxy=",
				"TRIVY_SKIP_DB_UPDATE=false", "TRIVY_DB_REPOSITORY="+server.Listener.Addr().String()+"/db:2",
				"GRYPE_DB_AUTO_UPDATE=true", "GRYPE_DB_UPDATE_URL="+server.URL, "GRYPE_DB_REQUIRE_UPDATE_CHECK=true", "GRYPE_CHECK_FOR_APP_UPDATE=true")
		}
		due := withDatabaseOf(time.Now().AddDate(0, 0, -3))
		expectVerdict(t, s.open(external.Options{Offline: true, Env: due}), clean, policy.Accepted, "1 package")
		expectSame(t, downloads.Load()+others.Load(), 0)

		expectVerdict(t, s.open(external.Options{Env: due}), clean, policy.Failed, "has its database")
		current := append(withDatabaseOf(time.Now()), "GRYPE_DB_REQUIRE_UPDATE_CHECK=false")
		expectVerdict(t, s.open(external.Options{Env: current}), clean, policy.Accepted, "1 package")
		if downloads.Load() == 0 || others.Load() > 0 {
			t.Errorf("online, it made %d requests for its database and %d others", downloads.Load(), others.Load())
		}
	})
}
