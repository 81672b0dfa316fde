package scan

import (
	"archive/zip"
	"fmt"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const (
	gemspecText = "Gem::Specification.new do |s|\n  s.name = \"rack\".freeze\n  s.version = \"2.2.3\".freeze\nend\n"
	dotNetText  = `{"runtimeTarget": {"name": "t"},
		"targets": {"t": {"A/1.0": {"runtime": {"a.dll": {}}}, "Empty/4.3": {}, "App/1": {"runtime": {"app.dll": {}}}}},
		"libraries": {"A/1.0": {"type": "package"}, "Empty/4.3": {"type": "package"}, "App/1": {"type": "project"}, "runtimepack.R/8.0": {"type": "runtimepack"}}}`
	chiselText = `{"jsonwall":"1.0","schema":"1.0","count":3}
{"kind":"package","name":"libssl3t64","version":"3.0.13-0ubuntu3","arch":"amd64"}
{"kind":"path","path":"/usr/bin/openssl"}
`
	noble = "etc/os-release=ID=ubuntu\nVERSION_ID=24.04"
)

func chiselled(text string) string {
	return chiselManifest[1:] + "=" + string(imagetest.Zstd([]byte(text)).Content)
}

func TestGemsComposerNuGetAndConda(t *testing.T) {
	const composer, conda = "app/vendor/composer/installed.json=", `env/conda-meta/x.json={"name": "x", "version": "1", "build": "h1", "depends": ["python >=3.9"]}`
	inventoryCases{
		"a gem":                  {[][]string{{"gems/specifications/rack-2.2.3.gemspec=" + gemspecText, "gems/rack/rack.gemspec=" + gemspecText}}, "RubyGems rack 2.2.3", ""},
		"a damaged gem":          {[][]string{{"gems/specifications/rack-2.2.3.gemspec=x"}}, "", "lacks the package's name"},
		"Composer 2":             {[][]string{{composer + `{"packages": [{"name": "A/b", "version": "v1.2.3"}]}`}}, "Packagist a/b 1.2.3", ""},
		"Composer 1, with a BOM": {[][]string{{composer + "\uFEFF\r\n" + `[{"name": "a/b", "version": "1.2.3"}]`}}, "Packagist a/b 1.2.3", ""},
		"Composer, cut short":    {[][]string{{composer + `{"packages": [`}}, "", "can't be read"},
		".NET":                   {[][]string{{"app/App.deps.json=" + dotNetText}}, "NuGet A 1.0, NuGet R 8.0", ""},
		"conda's Python library": {[][]string{{conda}}, "PyPI x 1", ""},
		"with its own metadata":  {[][]string{{conda, "env/lib/x-1.dist-info/METADATA=" + pythonX}}, "PyPI x 1", ""},
		"conda's C library":      {[][]string{{`env/conda-meta/z.json={"name": "zlib", "version": "1", "build": "h1"}`}}, "", ""},
	}.check(t)
}

func TestChiselledUbuntuIsMatchedThroughBinaryPackagesNames(t *testing.T) {
	record := func(name, binaries string) []byte {
		text := string(imagetest.Advisory("CVE-2099-1", "Ubuntu:24.04:LTS", name, "9", "high"))
		return []byte(strings.Replace(text, `"ranges"`, `"ecosystem_specific": {"binaries": [`+binaries+`]}, "ranges"`, 1))
	}
	inv := inventoryOf(t, []string{noble, chiselled(chiselText), "usr/bin/openssl" + cProgram})
	got := inv.Assess(Target{}, databaseOf(record("openssl", `{"binary_name": "libssl3t64"}`)))
	if len(got.Findings) != 1 || len(got.Gaps)+len(got.NotCovered) > 0 {
		t.Errorf("got %+v", got)
	}
	if got := inv.Assess(Target{}, databaseOf(record("glibc", ""))); !strings.Contains(fmt.Sprint(got.Gaps), "don't name binary packages") {
		t.Errorf("with records that lack those names, got %+v", got)
	}
	inventoryCases{
		"cut short": {[][]string{{noble, chiselled(strings.Replace(chiselText, `"count":3`, `"count":9`, 1))}}, "Ubuntu:24.04:LTS libssl3t64 3.0.13-0ubuntu3", "only 3 of its 9 lines"},
	}.check(t)
}

func TestAnArchiveIsKnownByItsContent(t *testing.T) {
	const a, x, script = "Maven g:a 1", "PyPI x 1", "#!/usr/bin/env python3\n"
	jar, wheel := zipOf(zip.Deflate, pom("a")), zipOf(zip.Deflate, "x-1.dist-info/METADATA="+pythonX)
	inventoryCases{
		"a .nar":                  {[][]string{{"p.nar=" + zipOf(zip.Deflate, "META-INF/bundled-dependencies/a-1.jar="+jar)}}, a, ""},
		"a jar with no extension": {[][]string{{"bin/tool=" + jar}}, a, ""},
		"and no Maven identity":   {[][]string{{"h2-1.4.200=" + zipOf(zip.Deflate, jarManifest+"=")}}, "Maven com.h2database:h2 1.4.200", ""},
		"nested, with none":       {[][]string{{"p.zip=" + zipOf(zip.Deflate, "lib/blob="+jar)}}, a, ""},
		"a .pyz":                  {[][]string{{"p.pyz=" + script + wheel}}, x, ""},
		"a .pex":                  {[][]string{{"p.pex=" + script + zipOf(zip.Store, ".deps/x-1-py3-none-any.whl="+wheel)}}, x, ""},
		"node_modules":            {[][]string{{"f.zip=" + zipOf(zip.Store, packageJSON("node_modules/n", "n"), packageJSON(".", "own"))}}, "npm n 1.0.0", ""},
		"a seed wheel":            {[][]string{{"lib/python3.12/ensurepip/_bundled/x-1-py3-none-any.whl=" + wheel}}, "", ""},
		"a document":              {[][]string{{"a.docx=" + zipOf(zip.Deflate, "word/document.xml=<a/>"), "run=" + script}}, "", ""},
		"a damaged .nar":          {[][]string{{"p.nar=" + jar[:len(jar)-9]}}, "", "p.nar can't be read"},
		"a damaged jar in a zip":  {[][]string{{"p.zip=" + zipOf(zip.Store, "bad.jar=garbage")}}, "", "bad.jar"},
		"a bomb":                  {[][]string{{"p.zip=" + bomb()}}, "", "limit of 4 GiB"},
	}.check(t)
}

func FuzzLibraryLists(f *testing.F) {
	for _, seed := range []string{gemspecText, dotNetText, chiselText, `[{"name": "a", "version": "1"}]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		inv := inventoryOf(t, []string{noble, chiselled(text), "specifications/a.gemspec=" + text, "composer/installed.json=" + text, "a.deps.json=" + text, "conda-meta/a.json=" + text})
		if gaps := strings.Join(inv.Gaps, "; "); strings.Contains(gaps, "its reader failed") {
			t.Error(gaps)
		}
	})
}
