package ignore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func emptyFiles(names string) map[string]string {
	files := map[string]string{}
	for name := range strings.FieldsSeq(names) {
		files[name] = ""
	}
	return files
}

func TestWhatStaysOutOfAnImage(t *testing.T) {
	const always = ".env .env.local .git/ "
	for rules, want := range map[string]string{
		"":                           always + "src/.env",
		"*.log":                      always + "a.log src/.env",
		"**/*.log\n# lib":            always + "a.log src/.env src/b.log",
		"\uFEFFlib\r\n/a.log \r\n":   always + "a.log lib/ src/.env",
		"lib\n!lib/x/keep":           always + "lib/drop lib/x/drop src/.env",
		"lib\n!**/keep":              always + "lib/drop lib/x/drop src/.env",
		"lib\n!lib/missing":          always + "lib/ src/.env",
		"*\n!src\n!.env\n!src/.env*": ".dockerignore " + always + "a.log lib/ src/.env",
	} {
		files := emptyFiles(".env .env.local .git/config a.log src/.env src/b.log lib/drop lib/x/keep lib/x/drop")
		files[dockerignore] = rules
		files[".gitignore"] = "*"
		omitted, err := FromImage(tree(t, files))
		if got := strings.ReplaceAll(strings.Join(omitted, " "), " .gitignore", ""); got != want || err != nil {
			t.Errorf("%q:\n got %s\nwant %s\n%v", rules, got, want, err)
		}
	}
	if _, err := FromImage(tree(t, map[string]string{dockerignore: "[a"})); err == nil {
		t.Error("a broken pattern was passed over")
	}
}

func TestWhatStaysOutOfAPackage(t *testing.T) {
	files := emptyFiles(`m/README m/.env m/.envs/named m/.envs/other m/notes.log m/tmp/a m/out/named m/out/other m/out/linked
		m/dist/app.log m/dist/.env m/dist/barred m/dist/source m/layout/blobs/a.log m/sub/local m/sub/shared`)
	files[".gitignore"] = "*.log\ntmp/\nout\ndist\nlayout\nlink\n"
	files["m/sub/.gitignore"] = "local"
	files["m/dist/.dockerignore"] = "barred\nsource\n.dockerignore"
	project := tree(t, files)
	in := func(names ...string) (paths []string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(project, "m", name))
		}
		return paths
	}
	for link, target := range map[string]string{"link": "out/linked", "loop": "loop"} {
		if err := os.Symlink(target, in(link)[0]); err != nil {
			t.Fatal(err)
		}
	}
	packer, err := NewPacker(project, Named{
		Whole:  in("out/named", "link", "loop", "layout", "dist/source", ".envs/named", "missing"),
		Copied: in("dist"),
	})
	if err != nil {
		t.Fatal(err)
	}
	omitted, err := packer.Omitted(in(".")[0])
	const want = ".env .envs/other dist/.env dist/barred notes.log out/other sub/local tmp/"
	if got := strings.Join(omitted, " "); got != want || err != nil {
		t.Errorf("got %s\nwant %s\n%v", got, want, err)
	}
	if !omitted.Has("tmp") || !omitted.Has("tmp/a") || omitted.Has("tmpl") || omitted.Has("out") {
		t.Error("Has doesn't go by whole names")
	}
}
