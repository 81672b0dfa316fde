package sbom

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/opencontainers/go-digest"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"

	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var subject = Subject{"team/app", digest.FromString("image"), "linux/amd64", time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}

func plain(kind scan.Kind, name, version string) scan.Package {
	return scan.Package{Kind: kind, Name: name, Version: version, Source: name, SourceVersion: version}
}

func sample() scan.Inventory {
	a := scan.Installed{Package: plain(scan.KindNpm, "a", "1.0.0"), Ecosystem: "npm", Path: "/one/package.json"}
	return scan.Inventory{
		Release:   scan.Release{ID: "fedora", Version: "41"},
		Installed: []scan.Installed{a, a, {Package: a.Package, Ecosystem: "npm", Path: "/two/package.json"}},
		Uncovered: []scan.Installed{{Package: plain(scan.KindRPM, "bash", "5-1"), Path: "/var/lib/rpm/Packages"}},
		Gaps:      []string{"a gap"}, NotCovered: []string{"a note"},
	}
}

func written(format Format, subject Subject, inv scan.Inventory) *bytes.Buffer {
	var out bytes.Buffer
	imagetest.Check(Write(&out, format, subject, inv))
	return &out
}

func TestPackageURLs(t *testing.T) {
	debian, redHat := scan.Release{ID: "debian", Version: "12"}, scan.Release{ID: "rhel", Version: "9.4"}
	for want, c := range map[string]struct {
		pkg     scan.Package
		release scan.Release
	}{
		"pkg:deb/debian/bash@5-1?distro=debian-12": {plain(scan.KindDeb, "bash", "5-1"), debian},
		"pkg:deb/debian/libx@2-3%2Bb1?arch=amd64&distro=debian-12&upstream=x%402-3": {
			scan.Package{Kind: scan.KindDeb, Name: "libx", Version: "2-3+b1", Source: "x", SourceVersion: "2-3", Architecture: "amd64"}, debian,
		},
		"pkg:apk/alpine/libssl3@3-r0?distro=alpine-3.18.4&upstream=openssl": {
			scan.Package{Kind: scan.KindApk, Name: "libssl3", Version: "3-r0", Source: "openssl", SourceVersion: "3-r0"}, scan.Release{ID: "alpine", Version: "3.18.4"},
		},
		"pkg:rpm/redhat/libx@3-1.el9?arch=x86_64&distro=rhel-9.4&epoch=1&upstream=x-3-1.el9.src.rpm": {
			scan.Package{Kind: scan.KindRPM, Name: "libx", Version: "1:3-1.el9", Source: "x", SourceVersion: "1:3-1.el9", Architecture: "x86_64"}, redHat,
		},
		"pkg:golang/stdlib@1.22.3":            {plain(scan.KindGo, "stdlib", "1.22.3"), debian},
		"pkg:golang/example.com/a/v2@v2.0.0":  {plain(scan.KindGo, "example.com/a/v2", "2.0.0"), debian},
		"pkg:cargo/serde_json@1.0.0":          {plain(scan.KindCargo, "serde_json", "1.0.0"), debian},
		"pkg:pypi/typing-extensions@4.0":      {plain(scan.KindPyPI, "Typing_Extensions", "4.0"), debian},
		"pkg:npm/%40scope/a@1.0.0":            {plain(scan.KindNpm, "@scope/a", "1.0.0"), debian},
		"pkg:maven/org.example/thing@1.Final": {plain(scan.KindMaven, "org.example:thing", "1.Final"), debian},
	} {
		if got := c.pkg.PURL(c.release); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestADocumentHoldsEverythingAndDependsOnNoOrderOrZone(t *testing.T) {
	reversed, elsewhere := sample(), subject
	slices.Reverse(reversed.Installed)
	elsewhere.Created = subject.Created.In(time.FixedZone("", 3600))
	for _, format := range []Format{CycloneDX, SPDX} {
		text := written(format, subject, sample()).String()
		if text != written(format, elsewhere, reversed).String() {
			t.Errorf("%s differs for equal inputs", format)
		}
		for _, want := range []string{
			"a gap", "a note", "/one/package.json", "/two/package.json", "pkg:rpm/fedora/bash@5-1", `"name": "fedora"`,
			"team/app", subject.Digest.String(), "linux/amd64", "2030-01-02T03:04:05Z",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %s:\n%s", format, want, text)
			}
		}
		if empty := written(format, subject, scan.Inventory{}).String(); !strings.Contains(empty, "no package was recognised") {
			t.Errorf("%s of nothing passes for complete:\n%s", format, empty)
		}
	}
	if billOf(subject, sample()).id == billOf(subject, scan.Inventory{}).id {
		t.Error("two documents have one serial number")
	}
}

func TestDocumentsAreReadBackWithEachPackageOnce(t *testing.T) {
	const packages = 3
	var bom cdx.BOM
	imagetest.Check(cdx.NewBOMDecoder(written(CycloneDX, subject, sample()), cdx.BOMFileFormatJSON).Decode(&bom))
	if len(*bom.Components) != packages+1 || (*bom.Compositions)[0].Aggregate != cdx.CompositionAggregateIncomplete || !slices.Contains(*(*bom.Dependencies)[0].Dependencies, systemID) {
		t.Errorf("got %+v", bom)
	}
	document := imagetest.Must(spdxjson.Read(written(SPDX, subject, sample())))
	if err := spdxlib.ValidateDocument(document); err != nil || len(document.Packages) != packages+2 {
		t.Errorf("got %d packages, %v", len(document.Packages), err)
	}
}

func TestAnUnknownFormatWritesNothing(t *testing.T) {
	var out bytes.Buffer
	if err := Write(&out, "xml", subject, sample()); err == nil || out.Len() > 0 {
		t.Errorf("got %v and %q", err, &out)
	}
}
