package main

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

var (
	needsLab     = regexp.MustCompile(`(?m)^//go:build (.*[^!])?e2e\b`)
	testFunction = regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)
)

// taggedTests reads the files as text, so that it shares no mistake with findLabTests.
func taggedTests() (tests []labTest) {
	checkout := os.DirFS(".")
	imagetest.Check(fs.WalkDir(checkout, ".", func(file string, _ fs.DirEntry, err error) error {
		if !strings.HasSuffix(file, "_test.go") {
			return err
		}
		source := string(imagetest.Must(fs.ReadFile(checkout, file)))
		if needsLab.MatchString(source) {
			for _, match := range testFunction.FindAllStringSubmatch(source, -1) {
				tests = append(tests, labTest{name: match[1], file: file})
			}
		}
		return err
	}))
	return tests
}

// suitesThatRun returns the names of those whose go test commands reach a test.
func suitesThatRun(test labTest, slow []suite, found []labTest) (names []string) {
	for _, s := range append([]suite{everyRun}, slow...) {
		for _, selected := range selectTests(s.name, slow, found) {
			if selected.folder == path.Dir(test.file) && !regexp.MustCompile(selected.skip).MatchString(test.name) {
				names = append(names, s.name)
			}
		}
	}
	return names
}

func TestEveryLabTestIsInExactlyOneSuite(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the lab needs Linux, and go list leaves some of its files out elsewhere")
	}
	t.Chdir("../..")
	found := imagetest.Must(findLabTests(t.Context()))
	var used []string
	for _, test := range taggedTests() {
		names := suitesThatRun(test, slowSuites, found)
		if len(names) != 1 {
			t.Errorf("%s in %s is in the suites %v", test.name, test.file, names)
		}
		used = append(used, names...)
	}
	for _, s := range imagetest.Must(choose(nil)) {
		if !slices.Contains(used, s.name) {
			t.Errorf("the suite %s has no test", s.name)
		}
	}
}

func TestEveryInputExistsAndTheManualNamesEverySuite(t *testing.T) {
	t.Chdir("../..")
	manual := string(imagetest.Must(os.ReadFile("docs/testing.md")))
	for _, s := range imagetest.Must(choose(nil)) {
		if _, err := passFor(s, t.TempDir()); err != nil {
			t.Errorf("%v; if it has moved, say where in test/suites/suites.go", err)
		}
		if !strings.Contains(manual, "| `"+s.name+"` |") {
			t.Errorf("docs/testing.md has no row for the suite %s", s.name)
		}
	}
}

func write(name, content string) { imagetest.WriteFile(name, []byte(content)) }

func TestANewLabTestRunsEveryTime(t *testing.T) {
	t.Chdir(t.TempDir())
	const tag = "//go:build e2e\n\n"
	write("go.mod", "module example.com/sample\n")
	write("old/slow_test.go", tag+"package old\nfunc TestSlow() {}")
	write("old/added_test.go", tag+"package old\nfunc TestSlowToo() {}")
	write("fresh/tagged_test.go", tag+"package fresh_test\nfunc TestSlow() {}")
	write("fresh/contract_test.go", "package fresh\nfunc TestContract() {}")
	write("plain/plain_test.go", "package plain\nfunc TestPlain() {}")
	slow := []suite{{name: "slow", files: []string{"old/slow_test.go"}}}
	found := imagetest.Must(findLabTests(t.Context()))
	for test, want := range map[labTest]string{
		{"TestSlow", "old/slow_test.go"}:           "slow",
		{"TestSlowToo", "old/added_test.go"}:       "main",
		{"TestSlow", "fresh/tagged_test.go"}:       "main",
		{"TestContract", "fresh/contract_test.go"}: "main",
		{"TestPlain", "plain/plain_test.go"}:       "",
	} {
		if got := strings.Join(suitesThatRun(test, slow, found), " "); got != want {
			t.Errorf("%v is in %q, want %q", test, got, want)
		}
	}
}

func TestASlowSuiteIsSkippedOnlyAfterItPassedWithTheSameInputs(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range append([]string{"a/code.go", "a_test.go", "b/code.go"}, sharedInputs...) {
		write(name, "first")
	}
	suites := []suite{
		everyRun,
		{name: "a", files: []string{"a_test.go"}, inputs: []string{"a"}},
		{name: "b", inputs: []string{"b"}},
	}
	passes := t.TempDir()
	expect := func(when, failing string, want ...string) {
		t.Helper()
		var ran []string
		r := runner{passes: passes, test: func(s suite) error {
			ran = append(ran, s.name)
			if s.name == failing {
				return errors.New("a test failed")
			}
			return nil
		}}
		summary, err := r.runAll(suites)
		if diff := cmp.Diff(want, ran); diff != "" {
			t.Errorf("%s: -want +ran\n%s", when, diff)
		}
		if fails := failing != ""; (err != nil) != fails || strings.Contains(summary, "FAILED") != fails {
			t.Errorf("%s: got %v and\n%s", when, err, summary)
		}
	}
	expect("on a new machine", "a", "main", "a", "b")
	expect("after a failure", "", "main", "a")
	expect("with no change", "main", "main")
	write("elsewhere.go", "new")
	expect("after a change elsewhere", "", "main")
	write("a/code.go", "second")
	expect("after a change to an input", "", "main", "a")
	write("a/deep/more.go", "")
	expect("with a new file", "", "main", "a")
	imagetest.Check(os.Rename("a/deep/more.go", "a/deep/other.go"))
	expect("after a rename", "", "main", "a")
	write("a_test.go", "second")
	expect("after a change to its tests", "", "main", "a")
	write("go.mod", "second")
	expect("after a change to a shared input", "", "main", "a", "b")

	old := time.Now().Add(-passLifetime - time.Hour)
	for _, file := range imagetest.Must(filepath.Glob(passes + "/b-*")) {
		imagetest.Check(os.Chtimes(file, old, old))
	}
	expect("once a pass has expired", "", "main", "b")
	expect("once it is renewed", "", "main")
	passes = ""
	expect("without -changed", "", "main", "a", "b")
}

func TestAPartOfASuiteIsNeverRecordedAndAnUnknownSuiteIsRefused(t *testing.T) {
	if err := run(t.Context(), nil, true, []string{"-run", "One"}); err == nil || !strings.Contains(err.Error(), "takes no flags") {
		t.Errorf("got %v", err)
	}
	if err := run(t.Context(), []string{"mian"}, false, nil); err == nil || !strings.Contains(err.Error(), `no suite "mian"`) {
		t.Errorf("got %v", err)
	}
}
