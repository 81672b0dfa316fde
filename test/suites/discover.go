package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// labTest is a test of a package that the tag e2e changes.
type labTest struct {
	name string
	// file is relative to the repository.
	file string
}

var testName = regexp.MustCompile(`^(Test|Fuzz|Example)`)

// findLabTests includes the untagged tests of such a package, since the tag may give them real servers.
func findLabTests(ctx context.Context) ([]labTest, error) {
	untagged, err := listTestFiles(ctx, "")
	if err != nil {
		return nil, err
	}
	tagged, err := listTestFiles(ctx, "e2e")
	if err != nil {
		return nil, err
	}
	var tests []labTest
	for _, folder := range slices.Sorted(maps.Keys(tagged)) {
		if slices.Equal(tagged[folder], untagged[folder]) {
			continue
		}
		for _, name := range tagged[folder] {
			found, err := testsIn(path.Join(folder, name))
			if err != nil {
				return nil, err
			}
			tests = append(tests, found...)
		}
	}
	return tests, nil
}

// listTestFiles returns the names of each package's test files, by the package's folder.
func listTestFiles(ctx context.Context, tag string) (map[string][]string, error) {
	list := exec.CommandContext(ctx, "go", "list", "-find", "-tags="+tag, "-json=Dir,Root,TestGoFiles,XTestGoFiles", "./...")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	files := map[string][]string{}
	for packages := json.NewDecoder(bytes.NewReader(output)); packages.More(); {
		var p struct {
			Dir, Root                 string
			TestGoFiles, XTestGoFiles []string
		}
		if err := packages.Decode(&p); err != nil {
			return nil, err
		}
		folder, err := filepath.Rel(p.Root, p.Dir)
		if err != nil {
			return nil, err
		}
		files[folder] = slices.Concat(p.TestGoFiles, p.XTestGoFiles)
	}
	return files, nil
}

func testsIn(file string) ([]labTest, error) {
	source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var tests []labTest
	for _, declaration := range source.Decls {
		function, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction || function.Recv != nil {
			continue
		}
		if name := function.Name.Name; testName.MatchString(name) && name != "TestMain" {
			tests = append(tests, labTest{name: name, file: file})
		}
	}
	return tests, nil
}

// selection is one package's share of a suite.
type selection struct {
	folder string
	// skip matches the package's other tests. Skipping leaves -run to the user.
	skip string
}

func selectTests(wanted string, slow []suite, tests []labTest) []selection {
	var folders []string
	others := map[string][]string{}
	for _, test := range tests {
		folder := path.Dir(test.file)
		if suiteOf(test, slow) != wanted {
			others[folder] = append(others[folder], test.name)
		} else if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	var selections []selection
	for _, folder := range folders {
		selections = append(selections, selection{folder: folder, skip: "^(" + strings.Join(others[folder], "|") + ")$"})
	}
	return selections
}

func suiteOf(test labTest, slow []suite) string {
	for _, s := range slow {
		if slices.Contains(s.files, test.file) {
			return s.name
		}
	}
	return everyRun.name
}
