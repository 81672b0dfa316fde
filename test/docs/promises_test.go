package docs

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestEachPromiseNamesTestsThatExist(t *testing.T) {
	root := os.DirFS("../..")
	var tests strings.Builder
	imagetest.Check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if tests.WriteString(" " + entry.Name() + "("); strings.HasSuffix(path, "_test.go") {
			tests.Write(imagetest.Must(fs.ReadFile(root, path)))
		}
		return err
	}))
	named := regexp.MustCompile("`(Test\\w+|\\w+\\.txtar)`").FindAllSubmatch(imagetest.Must(fs.ReadFile(root, "docs/promises.md")), -1)
	if len(named) == 0 {
		t.Error("no promise names a test")
	}
	for _, name := range named {
		if !strings.Contains(tests.String(), " "+string(name[1])+"(") {
			t.Errorf("there is no %s", name[1])
		}
	}
}
