package scan

import (
	"archive/zip"
	"fmt"
	"io"
	"path"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci/layer"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// donated returns the layer that copying src to dest makes. With earlier, the donor's last layer has that annotation.
func donated(t *testing.T, layers [][]string, earlier, src, dest string) v1.Descriptor {
	t.Helper()
	d := Donor{Layers: make([]v1.Descriptor, len(layers)), Inventory: inventoryOf(t, layers...), Read: func(origin layer.Origin) (*io.SectionReader, error) {
		name, content, _ := strings.Cut(layers[origin.Layer][origin.Index], "=")
		if !ListsFiles("/" + name) {
			t.Errorf("%s was read, and wouldn't have been set aside", name)
		}
		return io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), nil
	}}
	for _, entries := range layers {
		d.Indexes = append(d.Indexes, indexOf(t, entries...))
	}
	if d.Tree = imagetest.Must(Merge(d.Indexes)); earlier != "" {
		d.Layers[len(layers)-1].Annotations = map[string]string{PackagesAnnotation: earlier}
	}
	dests := map[layer.Origin]string{}
	imagetest.Must(d.Tree.Resolve(src)).Walk("/", func(name string, node *layer.Node) {
		if node.Kind == layer.File {
			dests[node.Origin] = path.Join(dest, name)
		}
	})
	if text := imagetest.Must(d.Trace(dests)).String(); text != "" {
		return v1.Descriptor{Annotations: map[string]string{PackagesAnnotation: text}}
	}
	return v1.Descriptor{}
}

func copiedText(own Inventory, layer v1.Descriptor) string {
	copied := own.CopiedIn([]v1.Descriptor{layer})
	lines := copied.Gaps
	for _, pkg := range copied.Installed {
		lines = append(lines, fmt.Sprint(pkg.Ecosystem, " ", pkg.Source, " ", pkg.SourceVersion, " ", pkg.Path))
	}
	return strings.Join(lines, ", ")
}

func TestACopyIsTracedToThePackagesThatOwnIt(t *testing.T) {
	const two = one + "\nPackage: b\nStatus: install ok installed\nArchitecture: amd64\nSource: origin (3)\nVersion: 2\n"
	const egg = "site/X.egg-info/PKG-INFO=" + pythonX
	programs := []string{"bin->usr/bin", "usr/bin/a=#!a", "usr/bin/b=#!b", "usr/bin/alias->b", "usr/bin/hard=>usr/bin/b", "opt/own=#!own"}
	listed := append([]string{debian, status + two, "var/lib/dpkg/info/a.list=/.\n/usr\n/usr/bin\n/usr/bin/a\n", "var/lib/dpkg/info/b:amd64.list=/bin/b\n"}, programs...)
	python := []string{"site/x.dist-info/METADATA=" + pythonX, "site/x.dist-info/RECORD=lib/x.py,,\n../bin/x,,\n", "site/lib/x.py=", "site/other.py=", "bin/x=#!x"}
	npm := []string{packageJSON("node_modules/n", "n"), "node_modules/n/index.js=", packageJSON("node_modules/n/node_modules/m", "m"), "node_modules/n/node_modules/m/m.js="}
	jar := []string{"lib/j.jar=" + zipOf(zip.Deflate, pom("j"))}
	for name, c := range map[string]struct {
		layers          [][]string
		src, dest, want string
	}{
		"dpkg":                     {[][]string{listed}, "/usr/bin/a", "/x", "Debian:12 a 1 /x"},
		"listed under a link":      {[][]string{listed}, "/usr/bin/b", "/x", "Debian:12 origin 3 /x"},
		"through a link":           {[][]string{listed}, "/bin/alias", "/x", "Debian:12 origin 3 /x"},
		"through a hard link":      {[][]string{listed}, "/bin/hard", "/x", "Debian:12 origin 3 /x"},
		"a folder":                 {[][]string{listed}, "/usr", "/x", "Debian:12 a 1 /x/bin/a, Debian:12 origin 3 /x/bin/hard"},
		"nobody's":                 {[][]string{listed}, "/opt/own", "/x", ""},
		"added later":              {[][]string{listed, {"usr/bin/later=#!"}}, "/bin/later", "/x", ""},
		"replaced later":           {[][]string{listed, {"usr/bin/a=#!other"}}, "/bin/a", "/x", "Debian:12 a 1 /x"},
		"with no lists":            {[][]string{append([]string{debian, status + two}, programs...)}, "/usr/bin/a", "/x", "Debian:12 a 1 /x, Debian:12 origin 3 /x"},
		"distroless":               {[][]string{append([]string{debian, "var/lib/dpkg/status.d/a=" + one, "var/lib/dpkg/status.d/a.md5sums=0  opt/own\n"}, programs...)}, "/opt/own", "/x", "Debian:12 a 1 /x"},
		"with no database":         {[][]string{append([]string{debian}, programs...)}, "/usr/bin/a", "/x", "there is no telling which package of its donor owns /x: it is based on debian, but has no package database that the scanner reads"},
		"apk":                      {[][]string{{alpine, "lib/apk/db/installed=P:libssl3\nV:3.1.4-r0\no:openssl\nF:lib\nR:ssl.so\n\nP:musl\nV:1-r2\nF:lib\nR:c.so\n", "lib/ssl.so=", "lib/c.so="}}, "/lib/ssl.so", "/x", "Alpine:v3.18 openssl 3.1.4-r0 /x"},
		"rpm":                      {[][]string{{rocky, "var/lib/rpm/rpmdb.sqlite=" + rpmDatabase("rpmdb.sqlite"), pythonPath + pythonX}}, "/usr/lib/python3/x.dist-info/METADATA", "/x", "Rocky Linux:9 tool 4:5.32.1-7.el9 /x"},
		"python":                   {[][]string{python}, "/site/lib", "/x", "PyPI x 1 /x/x.py"},
		"a python script":          {[][]string{python}, "/bin/x", "/x", "PyPI x 1 /x"},
		"beside python":            {[][]string{python}, "/site/other.py", "/x", ""},
		"python with its metadata": {[][]string{python}, "/site", "/x", ""},
		"an egg's own list":        {[][]string{{egg, "site/X.egg-info/installed-files.txt=../lib/x.py\n", "site/lib/x.py="}}, "/site/lib", "/x", "PyPI x 1 /x/x.py"},
		"an egg's modules":         {[][]string{{egg, "site/X.egg-info/top_level.txt=lib\n", "site/lib/x.py=", "site/z.py="}}, "/site/lib", "/x", "PyPI x 1 /x/x.py"},
		"beside an egg":            {[][]string{{egg, "site/x/x.py=", "site/z.py="}}, "/site/z.py", "/x", ""},
		"an egg with no list":      {[][]string{{egg, "site/lib/x.py="}}, "/site/lib", "/x", "PyPI x 1 /x/x.py"},
		"a damaged description": {[][]string{{"node_modules/n/package.json={}", "node_modules/n/i.js="}}, "/node_modules/n/i.js", "/x",
			"there is no telling which package of its donor owns /x: /node_modules/n/package.json can't be read: " + errNoIdentity.Error()},
		"npm":                   {[][]string{npm}, "/node_modules/n/index.js", "/x", "npm n 1.0.0 /x"},
		"npm out of its folder": {[][]string{npm}, "/node_modules/n", "/x", "npm n 1.0.0 /x/index.js"},
		"a jar":                 {[][]string{jar}, "/lib/j.jar", "/x.jar", ""},
		"a jar by another name": {[][]string{jar}, "/lib/j.jar", "/x.bin", "Maven g:j 1 /x.bin"},
	} {
		if got := copiedText(Inventory{}, donated(t, c.layers, "", c.src, c.dest)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCopiedPackagesSurviveAnyNumberOfCopies(t *testing.T) {
	many := []string{"1=", "2=", "3=", "4=", "5="}
	first := [][]string{{debian, status + one, "var/lib/dpkg/info/a.list=/a/1\n/a/2\n/a/3\n/a/4\n/a/5\n", "a/1=", "a/2=", "a/3=", "a/4=", "a/5="}}
	few, all := donated(t, first, "", "/a/1", "/1"), donated(t, first, "", "/a", "/")
	for _, c := range []struct {
		earlier   v1.Descriptor
		src, want string
	}{{few, "/1", "Debian:12 a 1 /x"}, {few, "/5", ""}, {all, "/5", "Debian:12 a 1 /x"}} {
		if got := copiedText(Inventory{}, donated(t, [][]string{many}, c.earlier.Annotations[PackagesAnnotation], c.src, "/x")); got != c.want {
			t.Errorf("%s: got %q, want %q", c.src, got, c.want)
		}
	}
	if got := copiedText(inventoryOf(t, first...), all); got != "" {
		t.Errorf("a package that the image has itself is counted again: %s", got)
	}
	if got := copiedText(Inventory{}, donated(t, [][]string{many}, `{"packages": [{}]}`, "/1", "/x")); !strings.Contains(got, "can't be read") {
		t.Errorf("an unreadable annotation gives %q", got)
	}
}

func TestCopiedPackagesInAnUnknownFormAreAGap(t *testing.T) {
	const known = `{"packages":[{"kind":"deb","name":"a","version":"1","source":"s","source_version":"2","release":["debian","12",""],"files":["/x"],"more":true}]}`
	read := func(text string) string {
		return copiedText(Inventory{}, v1.Descriptor{Annotations: map[string]string{PackagesAnnotation: text}})
	}
	for text, want := range map[string]string{known: "Debian:12 s 2 /x", `{"gaps":["a reason"]}`: "a reason"} {
		if got := read(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	unknown := []string{
		"", "null", "{}", `{"packages":[]}`, known + known, strings.Replace(known, "packages", "charges", 1),
		strings.Replace(known, "{", `{"format":2,`, 1), strings.Replace(known, "more", "further", 1),
	}
	for _, required := range []string{`"kind":"deb",`, `"name":"a",`, `"version":"1",`, `"source":"s",`, `"source_version":"2",`, `"files":["/x"],`} {
		unknown = append(unknown, strings.Replace(known, required, "", 1))
	}
	for _, text := range unknown {
		if got := read(text); !strings.Contains(got, "can't be read") {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
