package scan

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/md5"  //nolint:gosec // it is what dpkg lists
	"crypto/sha1" //nolint:gosec // it is what apk lists
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	debian = "etc/os-release=ID=debian\nVERSION_ID='12'"
	alpine = "etc/os-release=ID=alpine\nVERSION_ID=3.18.4"
	rocky  = "etc/os-release=ID=\"rocky\"\nVERSION_ID=\"9.4\""
	status = "var/lib/dpkg/status="
	one    = "Package: a\nStatus: install ok installed\nVersion: 1\n"
	apkDB  = "P:libssl3\nV:3.1.4-r0\no:openssl\n\nP:musl\nV:1.2.4-r2\n"

	pythonPath  = "usr/lib/python3/x.dist-info/METADATA="
	pythonX     = "Name: x\nVersion: 1\n"
	manifestRow = "zlib-libs\t1.3.1-1.azl3\t1\t1\tvendor\t2\t100\tx86_64\t2\tzlib-1.3.1-1.azl3.src.rpm\n"
	rpmTools    = "Rocky Linux:9 tool 4:5.32.1-7.el9, Rocky Linux:9 tool 4:5.32.1-7.el9"
)

func scratchIn(t testing.TB) func() (*os.File, error) {
	return func() (*os.File, error) { return os.CreateTemp(t.TempDir(), "") }
}

func indexOf(t testing.TB, entries ...string) *Index {
	return imagetest.Must(IndexLayer(t.Context(), bytes.NewReader(imagetest.Tar(entries...)), scratchIn(t)))
}

func inventoryOf(t testing.TB, layers ...[]string) Inventory {
	var indexes []*Index
	for _, entries := range layers {
		indexes = append(indexes, indexOf(t, entries...))
	}
	return imagetest.Must(NewInventory(indexes))
}

func rpmDatabase(name string) string {
	packed := imagetest.Must(os.ReadFile("rpmdb/testdata/" + name + ".gz"))
	return string(imagetest.Must(io.ReadAll(imagetest.Must(gzip.NewReader(bytes.NewReader(packed))))))
}

// zipOf takes members as "name=content".
func zipOf(method uint16, members ...string) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for _, member := range members {
		name, content, _ := strings.Cut(member, "=")
		imagetest.Must(io.WriteString(imagetest.Must(archive.CreateHeader(&zip.FileHeader{Name: name, Method: method})), content))
	}
	imagetest.Check(archive.Close())
	return out.String()
}

func pom(artifact string) string {
	return "META-INF/maven/g/" + artifact + "/pom.properties=#comment\r\n\r\nversion=1\r\ngroupId=g\r\nartifactId=" + artifact
}

func packageJSON(folder, name string) string {
	return fmt.Sprintf(`%s/package.json={"name": %q, "version": "1.0.0"}`, folder, name)
}

type inventoryCases map[string]struct {
	layers        [][]string
	packages, gap string
}

func (cases inventoryCases) check(t *testing.T) {
	t.Helper()
	for name, c := range cases {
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

func TestDpkgAndApk(t *testing.T) {
	inventoryCases{
		"no layers":                  {nil, "", ""},
		"source package and version": {[][]string{{debian, status + "Package: libx\nStatus: hold ok installed\nSource: x (1:2-3)\nVersion: 2-3+b1\nDescription: a\n Package: no\n"}}, "Debian:12 x 1:2-3", ""},
		"half configured counts":     {[][]string{{debian, status + strings.Replace(one, "ok installed", "ok unpacked", 1)}}, "Debian:12 a 1", ""},
		"removed doesn't":            {[][]string{{debian, status + one + "\nPackage: b\nStatus: deinstall ok config-files\nVersion: 1\n\nPackage: c\nStatus: purge ok not-installed\n"}}, "Debian:12 a 1", ""},
		"distroless":                 {[][]string{{debian}, {"var/lib/dpkg/status.d/a=Package: a\nVersion: 1\n", "var/lib/dpkg/status.d/a.md5sums=x y"}}, "Debian:12 a 1", ""},
		"alpine":                     {[][]string{{alpine, "lib/apk/db/installed=" + apkDB}}, "Alpine:v3.18 openssl 3.1.4-r0, Alpine:v3.18 musl 1.2.4-r2", ""},
		"one database by two paths":  {[][]string{{alpine, "lib->usr/lib", "usr/lib/apk/db/installed=P:a\nV:1\n"}}, "Alpine:v3.18 a 1", ""},
		"the release settles last":   {[][]string{{debian, status + one}, {"etc/os-release=ID=debian\nVERSION_ID=13"}}, "Debian:13 a 1", ""},
		"a later database wins":      {[][]string{{debian, status + one}, {status + strings.Replace(one, "1", "2", 1)}}, "Debian:12 a 2", ""},
		"the database was deleted":   {[][]string{{debian, status + one}, {"var/lib/.wh.dpkg="}}, "", "no package database"},
		"an entry has no version":    {[][]string{{debian, status + one + "\nPackage: b\nStatus: install ok installed\n"}}, "Debian:12 a 1", "only 1 of its 2 entries"},
		"two entries run together":   {[][]string{{alpine, "lib/apk/db/installed=P:a\nV:1\nP:b\nV:2\n"}}, "Alpine:v3.18 b 2", "only 1 of its 2 entries"},
		"a damaged part":             {[][]string{{debian, status + one, "var/lib/dpkg/status.d/b=garbage"}}, "Debian:12 a 1", "status.d/b can't be read"},
		"a database elsewhere":       {[][]string{{debian, "x=" + one, "var/lib/dpkg/status->/x"}}, "", "not a package database"},
		"too many entries":           {[][]string{{alpine, "lib/apk/db/installed=" + strings.Repeat("P:a\n", maxDatabaseEntries+1)}}, "", "limit of 100,000"},
		"no release":                 {[][]string{{status + one}}, "", "no os-release"},
		"another distribution":       {[][]string{{"etc/os-release=ID=kali\nVERSION_ID=2025.1", status + one}}, "", `"kali 2025.1" are not covered`},
		"Debian with no number":      {[][]string{{"etc/os-release=ID=debian", status + one}}, "", "not covered"},
		"Arch":                       {[][]string{{"etc/os-release=ID=arch", "var/lib/pacman/local/a-1/desc="}}, "", "based on arch"},
	}.check(t)
}

func TestRPM(t *testing.T) {
	sqlite, azure := "var/lib/rpm/rpmdb.sqlite="+rpmDatabase("rpmdb.sqlite"), "etc/os-release=ID=azurelinux\nVERSION_ID=3.0"
	inventoryCases{
		"SQLite":             {[][]string{{rocky, sqlite, "var/lib/rpm/rpmdb.sqlite-wal="}}, rpmTools, ""},
		"Berkeley DB":        {[][]string{{rocky, "var/lib/rpm/Packages=" + rpmDatabase("Packages")}}, rpmTools, ""},
		"ndb, behind a link": {[][]string{{rocky, "var/lib/rpm->../../usr/lib/sysimage/rpm", "usr/lib/sysimage/rpm/Packages.db=" + rpmDatabase("Packages.db")}}, rpmTools, ""},
		"two kinds at once":  {[][]string{{rocky, sqlite, "var/lib/rpm/Packages=" + rpmDatabase("Packages")}}, rpmTools, ""},
		"past memory":        {[][]string{{rocky, sqlite + strings.Repeat("\x00", largestInMemory)}}, rpmTools, ""},
		"a manifest":         {[][]string{{azure, rpmManifest + "=" + manifestRow}}, "Azure Linux:3 zlib 2:1.3.1-1.azl3", ""},
		"a damaged manifest": {[][]string{{azure, rpmManifest + "=" + manifestRow + "x\t1\n"}}, "Azure Linux:3 zlib 2:1.3.1-1.azl3", "only 1 of its 2"},
		"unwritten changes":  {[][]string{{rocky, sqlite, "var/lib/rpm/rpmdb.sqlite-wal=" + strings.Repeat("x", 99)}}, rpmTools, "never written"},
		"cut short":          {[][]string{{rocky, sqlite[:5000]}}, "", "it is damaged"},
		"empty":              {[][]string{{debian, status + one, "var/lib/rpm/rpmdb.sqlite="}}, "Debian:12 a 1", "rpmdb.sqlite can't be read"},
		"RPM beside Debian":  {[][]string{{debian, status + one, sqlite}}, "Debian:12 a 1", `rpm packages on "debian 12" are not covered`},
		"Fedora":             {[][]string{{"etc/os-release=ID=fedora\nVERSION_ID=41", sqlite}}, "", `"fedora 41" are not covered`},
	}.check(t)
}

func TestPythonAndNpm(t *testing.T) {
	const npmA = "npm a 1.0.0"
	inventoryCases{
		"dist-info":              {[][]string{{"x-1.dist-info/METADATA=Metadata-Version: 2.1\r\nName: X.y\r\nLicense: a\r\n Version: 9\r\nVersion: 1\r\n\r\nName: z"}}, "PyPI X.y 1", ""},
		"eggs":                   {[][]string{{"a.egg-info=" + pythonX, "b.egg-info/PKG-INFO=" + pythonX, "c.egg=" + zipOf(zip.Deflate, "EGG-INFO/PKG-INFO="+pythonX)}}, "PyPI x 1, PyPI x 1, PyPI x 1", ""},
		"a version in the text":  {[][]string{{pythonPath + "Name: x\n\nVersion: 1"}}, "", "lacks the package's name or version"},
		"no METADATA":            {[][]string{{"x-1.dist-info/RECORD="}}, "", "has no METADATA"},
		"uninstalled":            {[][]string{{pythonPath + pythonX}, {"usr/lib/python3/.wh.x.dist-info="}}, "", ""},
		"nested and scoped":      {[][]string{{packageJSON("node_modules/a", "a"), packageJSON("node_modules/a/node_modules/@s/b", "@s/b")}}, "npm @s/b 1.0.0, " + npmA, ""},
		"not packages":           {[][]string{{packageJSON("app", "app"), packageJSON("node_modules/a/test/b", "b"), "node_modules/a/esm/package.json={}", "node_modules/.cache/package.json=x"}}, "", ""},
		"yarn itself":            {[][]string{{packageJSON("opt/yarn-v1.0.0", "yarn")}}, "npm yarn 1.0.0", ""},
		"yarn's archives":        {[][]string{{"app/.yarn/cache/a.zip=" + zipOf(zip.Store, packageJSON("node_modules/a", "a"))}}, npmA, ""},
		"pnpm's links":           {[][]string{{`pnpm/store/v3/files/ab/cd={"name":"a","version":"1.0.0"}`, "node_modules/.pnpm/a@1/node_modules/a/package.json=>pnpm/store/v3/files/ab/cd", "node_modules/a->.pnpm/a@1/node_modules/a"}}, npmA, ""},
		"a linked package":       {[][]string{{packageJSON("src/a", "a"), "usr/lib/node_modules/a->/src/a"}}, npmA, ""},
		"a private workspace":    {[][]string{{`web/package.json={"name":"@a/web","private":true}`, "node_modules/@a/web->../../web"}}, "", ""},
		"a linked node_modules":  {[][]string{{packageJSON("deps/a", "a"), "app/node_modules->/deps"}}, npmA, ""},
		"a link to another name": {[][]string{{`blob={"name":"a","version":"1"}`, "node_modules/a/package.json=>blob"}}, "", "not read as package.json"},
		"no name":                {[][]string{{"node_modules/a/package.json={}"}}, "", "lacks the package's name"},
		"not JSON":               {[][]string{{"node_modules/a/package.json={"}}, "", "package.json can't be read"},
		"too large":              {[][]string{{packageJSON("node_modules/a", "a") + strings.Repeat(" ", maxMetadataBytes)}}, "", "limit of 4 MiB"},
	}.check(t)
}

func TestADistributionAnswersOnlyForTheFilesThatItInstalled(t *testing.T) {
	sum, changed := sha1.Sum([]byte(pythonX)), pythonPath+"Name: x\nVersion: 0.1\n"                      //nolint:gosec // see the import
	md5sums := fmt.Sprintf("a.md5sums=%x  lib/python3/x.dist-info/METADATA\n", md5.Sum([]byte(pythonX))) //nolint:gosec // see the import
	for want, base := range map[string][]string{
		"Debian:12 a 1":    {debian, status + one, "lib->usr/lib", "var/lib/dpkg/info/" + md5sums},
		"Debian:12 b 1":    {debian, "var/lib/dpkg/status.d/b=Package: b\nVersion: 1\n", "lib->usr/lib", "var/lib/dpkg/status.d/" + md5sums},
		"Alpine:v3.18 a 1": {alpine, "lib/apk/db/installed=P:a\nV:1\nF:usr/lib/python3/x.dist-info\nR:METADATA\nZ:Q1" + base64.StdEncoding.EncodeToString(sum[:]) + "\n"},
		rpmTools:           {rocky, "var/lib/rpm/rpmdb.sqlite=" + rpmDatabase("rpmdb.sqlite")},
	} {
		own := []string{pythonPath + pythonX}
		inventoryCases{
			"its own":                         {[][]string{own, base}, want, ""},
			"pip beside it":                   {[][]string{own, base, {"usr/lib/python3/y.dist-info/METADATA=" + pythonX}}, want + ", PyPI x 1", ""},
			"overwritten":                     {[][]string{own, base, {changed}}, want + ", PyPI x 0.1", ""},
			"overwritten, and the list again": {[][]string{own, base, {changed}, base}, want + ", PyPI x 0.1", ""},
			"with no advisories":              {[][]string{own, base, {"etc/os-release=ID=other"}}, "PyPI x 1", "not covered"},
		}.check(t)
	}
}

func TestADistributionDoesNotAnswerForAVendorsPackage(t *testing.T) {
	cases := inventoryCases{}
	for file, want := range map[string]string{
		"usr/share/java/a.jar=" + zipOf(zip.Store, pom("a")):       "",
		"usr/share/search/lib/a.jar=" + zipOf(zip.Store, pom("a")): ", Maven g:a 1",
		packageJSON("usr/lib/node_modules/npm", "npm"):             ", npm npm 1.0.0",
	} {
		name, content, _ := strings.Cut(file, "=")
		c := cases[name]
		c.layers = [][]string{{debian, status + one, file, fmt.Sprintf("var/lib/dpkg/info/a.md5sums=%x  %s\n", md5.Sum([]byte(content)), name)}} //nolint:gosec // see the import
		c.packages = "Debian:12 a 1" + want
		cases[name] = c
	}
	cases.check(t)
}

func TestWhatNoVerdictSpeaksForIsNoted(t *testing.T) {
	const program = "=\x7fELF in C"
	got := inventoryOf(t, []string{
		debian, status + one, "bin->usr/bin", "var/lib/dpkg/info/a.md5sums=0  bin/owned\n0  bin/replaced\n",
		"usr/bin/owned" + program, "usr/bin/replaced" + program, "usr/lib/liba.so.1" + program,
	}, []string{
		"usr/bin/replaced" + program, "usr/local/bin/x" + program, "a.exe=MZ..", "site-packages/pip/t64.exe=MZ..", "app.jar=" + zipOf(zip.Store, "A.class="),
		`conda/conda-meta/a.json={"name": "zlib", "version": "1.3", "build": "h4ab_0"}`, "broken.zip=PK\x03\x04",
		`vendor/composer/installed.json=[{"name": "a/b", "version": "dev-main"}]`,
	})
	want := []string{
		"2 programs that no package owns, such as /usr/bin/replaced",
		"1 program for another operating system: /a.exe",
		"1 Java archive with no Maven identity: /app.jar",
		"1 list of PHP packages with a branch in place of a version: /vendor/composer/installed.json",
		"1 conda package that no feed has advisories for: zlib",
		"1 zip file that can't be opened: /broken.zip",
	}
	if diff := cmp.Diff(want, got.NotCovered); diff != "" || len(got.Gaps) > 0 {
		t.Errorf("gaps %q\n%s", got.Gaps, diff)
	}
}

func TestAVendorsPackageIsNoted(t *testing.T) {
	got := inventoryOf(t, imagetest.Debian("libpq5 17.2-1.pgdg120+1", "sed 4.9-1+deb12u1"))
	if want := "1 package from a vendor's repository, which the distribution's advisories may lack: libpq5"; !slices.Equal(got.NotCovered, []string{want}) {
		t.Errorf("got %q", got.NotCovered)
	}
}

func TestASmallLayerCannotMakeAHugeInventory(t *testing.T) {
	var links, deep []layer.Entry
	for i := range 201 {
		links = append(links, layer.Entry{Path: fmt.Sprintf("/%d.jar", i), Kind: layer.Hardlink, Target: "/a.jar"})
		deep = append(deep, layer.Entry{Path: fmt.Sprint("/", i, strings.Repeat("/a", 1000)), Kind: layer.File})
	}
	jar := &Content{Format: languageFormatOf("/", "a.jar"), Packages: slices.Repeat([]Package{newPackage(KindMaven, "g:a", "1")}, 1000)}
	for want, layer := range map[string]*Index{
		"200,000 packages": {Entries: append([]layer.Entry{{Path: "/a.jar", Kind: layer.File}}, links...), Files: map[int]*Content{0: jar}},
		"200,000 folders":  {Entries: deep},
	} {
		if _, err := NewInventory([]*Index{layer}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCountlessGapsAreCutShort(t *testing.T) {
	var entries []string
	for i := range 3 * maxGaps {
		entries = append(entries, fmt.Sprintf("%d.jar=garbage", i))
	}
	if gaps := inventoryOf(t, entries).Gaps; len(gaps) != maxGaps+1 || gaps[maxGaps] != "further files can't be read" {
		t.Errorf("got %q", gaps)
	}
}
