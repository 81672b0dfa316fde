package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// go test says nothing of a name in -run that matches no test.
func TestEachTestThatTheMakefileNamesExists(t *testing.T) {
	var sources strings.Builder
	for _, suite := range []string{"gate", "modules", "rollout"} {
		for _, file := range imagetest.Must(filepath.Glob("../" + suite + "/*_test.go")) {
			sources.Write(imagetest.Must(os.ReadFile(file)))
		}
	}
	names := regexp.MustCompile(`\bTest[A-Z]\w+`).FindAllString(string(imagetest.Must(os.ReadFile("../../Makefile"))), -1)
	if len(names) == 0 {
		t.Fatal("the Makefile names no test")
	}
	for _, name := range names {
		if !strings.Contains(sources.String(), "\nfunc "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
}
