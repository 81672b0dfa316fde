package scan

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/imagetest"
)

const (
	debian = "etc/os-release=ID=debian\nVERSION_ID='12'"
	alpine = "etc/os-release=ID=alpine\nVERSION_ID=3.18.4"
	status = "var/lib/dpkg/status="
	one    = "Package: a\nStatus: install ok installed\nVersion: 1\n"
	apkDB  = "P:libssl3\nV:3.1.4-r0\no:openssl\n\nP:musl\nV:1.2.4-r2\n"
)

func indexOf(t *testing.T, entries ...string) *Index {
	scratch := func() (*os.File, error) { return os.CreateTemp(t.TempDir(), "") }
	return imagetest.Must(IndexLayer(t.Context(), bytes.NewReader(imagetest.Tar(entries...)), scratch))
}

func inventoryOf(t *testing.T, layers ...[]string) Inventory {
	var indexes []*Index
	for _, entries := range layers {
		indexes = append(indexes, indexOf(t, entries...))
	}
	return imagetest.Must(TakeInventory(indexes))
}

func TestPackagesAndGaps(t *testing.T) {
	for name, c := range map[string]struct {
		layers        [][]string
		packages, gap string
	}{
		"source package and version": {[][]string{{debian, status + "Package: libx\nStatus: hold ok installed\nSource: x (1:2-3)\nVersion: 2-3+b1\nDescription: a\n Package: no\n"}}, "Debian:12 x 1:2-3", ""},
		"half configured counts":     {[][]string{{debian, status + strings.Replace(one, "ok installed", "ok unpacked", 1)}}, "Debian:12 a 1", ""},
		"removed doesn't":            {[][]string{{debian, status + one + "\nPackage: b\nStatus: deinstall ok config-files\nVersion: 1\n\nPackage: c\nStatus: purge ok not-installed\n"}}, "Debian:12 a 1", ""},
		"distroless":                 {[][]string{{debian}, {"var/lib/dpkg/status.d/a=Package: a\nVersion: 1\n", "var/lib/dpkg/status.d/a.md5sums=x y"}}, "Debian:12 a 1", ""},
		"alpine":                     {[][]string{{alpine, "lib/apk/db/installed=" + apkDB}}, "Alpine:v3.18 openssl 3.1.4-r0, Alpine:v3.18 musl 1.2.4-r2", ""},
		"one database by two paths":  {[][]string{{alpine, "lib->usr/lib", "usr/lib/apk/db/installed=P:a\nV:1\n"}}, "Alpine:v3.18 a 1", ""},
		"the release settles last":   {[][]string{{debian, status + one}, {"etc/os-release=ID=debian\nVERSION_ID=13"}}, "Debian:13 a 1", ""},
		"a later database wins":      {[][]string{{debian, status + one}, {status + strings.Replace(one, "1", "2", 1)}}, "Debian:12 a 2", ""},
		"a distribution's Python":    {[][]string{{debian, status + one, "lib->usr/lib", "usr/lib/x.dist-info/METADATA=", "var/lib/dpkg/info/a.list=/.\n/lib/x.dist-info/METADATA\n"}}, "Debian:12 a 1", ""},
		"distroless's Java":          {[][]string{{debian, status + one, "x.jar=", "var/lib/dpkg/status.d/a.md5sums=0123  x.jar\n"}}, "Debian:12 a 1", ""},
		"Alpine's Python":            {[][]string{{alpine, "lib/apk/db/installed=P:a\nV:1\nF:usr/lib/x.dist-info\nR:METADATA\n", "usr/lib/x.dist-info/METADATA="}}, "Alpine:v3.18 a 1", ""},
		"pip beside it":              {[][]string{{alpine, "lib/apk/db/installed=P:a\nV:1\nF:usr/lib/x.dist-info\nR:METADATA\n", "usr/lib/y.dist-info/METADATA="}}, "Alpine:v3.18 a 1", "Python packages"},
		"a packed program":           {[][]string{{"tool=\x7fELF UPX!"}}, "", "packed with UPX"},
		"the database was deleted":   {[][]string{{debian, status + one}, {"var/lib/.wh.dpkg="}}, "", "no package database"},
		"an entry has no version":    {[][]string{{debian, status + one + "\nPackage: b\nStatus: install ok installed\n"}}, "Debian:12 a 1", "only 1 of its 2 entries"},
		"two entries run together":   {[][]string{{alpine, "lib/apk/db/installed=P:a\nV:1\nP:b\nV:2\n"}}, "Alpine:v3.18 b 2", "only 1 of its 2 entries"},
		"a damaged part":             {[][]string{{debian, status + one, "var/lib/dpkg/status.d/b=garbage"}}, "Debian:12 a 1", "status.d/b can't be read"},
		"a database elsewhere":       {[][]string{{debian, "x=" + one, "var/lib/dpkg/status->/x"}}, "", "not a package database"},
		"no release":                 {[][]string{{status + one}}, "", "no os-release"},
		"another distribution":       {[][]string{{"etc/os-release=ID=ubuntu\nVERSION_ID=24.04", status + one}}, "", `"ubuntu 24.04" are not covered`},
		"Debian with no number":      {[][]string{{"etc/os-release=ID=debian", status + one}}, "", "not covered"},
		"RPM beside Debian":          {[][]string{{debian, status + one, "var/lib/rpm/rpmdb.sqlite="}}, "Debian:12 a 1", "RPM packages"},
		"pip":                        {[][]string{{debian, status + one, "usr/local/lib/python3.12/site-packages/x-1.dist-info/METADATA="}}, "Debian:12 a 1", "Python packages"},
		"a jar":                      {[][]string{{debian, status + one, "usr/share/java/x.jar="}}, "Debian:12 a 1", "Java packages"},
		"a program that isn't Go":    {[][]string{{"tool=\x7fELF and more"}}, "", ""},
	} {
		inventory := inventoryOf(t, c.layers...)
		var packages []string
		for _, p := range inventory.Installed {
			packages = append(packages, fmt.Sprint(p.Ecosystem, " ", p.Source, " ", p.SourceVersion))
		}
		gaps := strings.Join(inventory.Gaps, "; ")
		if got := strings.Join(packages, ", "); got != c.packages || !strings.Contains(gaps, c.gap) || (gaps == "") != (c.gap == "") {
			t.Errorf("%s: got %q with gaps %q", name, got, gaps)
		}
	}
}

func TestARealGoBinaryIsFoundWhereverItEndsUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, ".")
	build.Dir, build.Env = "../../examples/demo/app", append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0", "GOWORK=off")
	imagetest.Check(build.Run())
	program := string(imagetest.Must(os.ReadFile(path)))
	stdlib, _ := stdlibVersion(runtime.Version())
	want := []Installed{
		{Package{"stdlib", stdlib, "stdlib", stdlib}, "Go", "/data.bin"},
		{Package{"example.com/greeting", "1.0.0", "example.com/greeting", "1.0.0"}, "Go", "/data.bin"},
	}
	for name, padding := range map[string]int{"in memory": 0, "too large for that": largestInMemory} {
		got := inventoryOf(t, []string{"hidden=" + program + strings.Repeat("\x00", padding), "data.bin=>hidden"}, []string{".wh.hidden="})
		if diff := cmp.Diff(want, got.Installed); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	const sectionTableOffset = 0x28
	for name, damaged := range map[string]string{
		"with no section table":     program[:sectionTableOffset] + "\xff\xff\xff\x7f" + program[sectionTableOffset+4:],
		"with no build information": strings.ReplaceAll(program, buildInfoMarker, strings.Repeat("x", len(buildInfoMarker))),
	} {
		if got := inventoryOf(t, []string{"tool=" + damaged}); len(got.Gaps) != 1 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestGoVersionsAreWrittenAsAdvisoriesWriteThem(t *testing.T) {
	for version, want := range map[string]string{
		"go1.22.3": "1.22.3", "go1.20": "1.20.0", "go1.21rc2": "1.21.0-rc.2", "go1.22.3 X:boringcrypto": "1.22.3", "devel go1.23-abc": "",
	} {
		if got, _ := stdlibVersion(version); got != want {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}

func TestTheCacheKeepsAnIndexExactlyOrNotAtAll(t *testing.T) {
	cache, layer := Cache(t.TempDir()), digest.FromString("layer")
	index := indexOf(t, debian, status+one, "not-utf8-\xff=")
	imagetest.Check(cache.Put(layer, index))
	if diff := cmp.Diff(index, cache.Get(layer)); diff != "" {
		t.Error(diff)
	}
	stored := imagetest.Must(os.ReadFile(cache.path(layer)))
	stored[len(stored)-6] ^= 1
	imagetest.WriteFile(cache.path(layer), stored)
	if cache.Get(layer) != nil {
		t.Error("a damaged index was used")
	}
}

func FuzzDatabases(f *testing.F) {
	f.Add([]byte(one))
	f.Add([]byte(apkDB))
	f.Add([]byte("ID=alpine\nVERSION_ID=3"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for format, name := range map[Format]string{Dpkg: dpkgStatus, Apk: apkDatabases[0]} {
			for _, p := range readDatabase(context.Background(), format, name, data).Packages {
				if p.Source == "" || p.SourceVersion == "" {
					t.Errorf("%s gave %+v", format, p)
				}
			}
			if ecosystem, err := parseRelease(string(data)).ecosystem(format); (ecosystem == "") == (err == nil) {
				t.Errorf("%s gave %q and %v", format, ecosystem, err)
			}
		}
	})
}
