package scan

import (
	"testing"

	"github.com/outfit/outfit/internal/gate/policy"
)

func TestAnotherScannersFindingGetsItsPackagesURLAndLayer(t *testing.T) {
	inv := Inventory{
		Release: Release{ID: "debian", Version: "12"},
		Installed: []Installed{
			{Package: newPackage(KindDeb, "zlib", "1:1.2"), Path: "/var/lib/dpkg/status", Layer: 1},
			{Package: newPackage(KindGo, "stdlib", "1.22.1"), Path: "/gosu", Layer: 2},
			{Package: newPackage(KindGo, "stdlib", "1.22.1"), Path: "/tool", Layer: 3},
			{Package: newPackage(KindMaven, "org.x:core", "2"), Path: "/core.jar", Layer: 4},
		},
		GoPrograms: map[string]*GoProgram{"/gosu": {Module: "example.com/gosu"}, "/tool": {Module: "example.com/tool", ModuleVersion: "1.0.0"}},
	}
	for _, c := range []struct {
		pkg, version, path string
		layer              int
		purl, program      string
	}{
		{"zlib", "1:1.2", "/elsewhere", 1, "pkg:deb/debian/zlib@1:1.2?distro=debian-12", ""},
		{"zlib", "1:1.3", "", 0, "", ""},
		{"stdlib", "v1.22.1", "/gosu", 2, "pkg:golang/stdlib@1.22.1", "pkg:golang/example.com/gosu"},
		{"stdlib", "go1.22.1", "/tool", 3, "pkg:golang/stdlib@1.22.1", "pkg:golang/example.com/tool@v1.0.0"},
		{"stdlib", "v1.22.1", "/other", 0, "", ""},
		{"stdlib", "v1.22.1", "", 0, "", ""},
		{"core", "2", "/core.jar", 4, "pkg:maven/org.x/core@2", ""},
	} {
		got := inv.Locate([]policy.Finding{{Package: c.pkg, Version: c.version, Path: c.path}})[0]
		if got.Layer.Number != c.layer || got.PURL != c.purl || got.ProgramPURL != c.program {
			t.Errorf("%+v: got layer %d, %q in %q", c, got.Layer.Number, got.PURL, got.ProgramPURL)
		}
	}
}
