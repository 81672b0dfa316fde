package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestAChangedModuleGetsANewVersionAndTheOldArchiveStays(t *testing.T) {
	sources := t.TempDir()
	into := t.TempDir()
	recordWith := func(file, content string) {
		t.Helper()
		if err := write(filepath.Join(sources, "web", file), []byte(content)); err != nil {
			t.Fatal(err)
		}
		if err := recordAll(sources, into); err != nil {
			t.Fatal(err)
		}
	}
	recordWith("module.yaml", "name: web\nversion: 1.0.9\n")
	first, _ := os.ReadFile(filepath.Join(into, "catalogue/web/1.0.9.tar.gz"))
	recordWith("config", "changed")
	recordWith("config", "changed")
	if after, _ := os.ReadFile(filepath.Join(into, "catalogue/web/1.0.9.tar.gz")); len(first) == 0 || !bytes.Equal(first, after) {
		t.Error("the first archive has changed")
	}
	manifest, _ := os.ReadFile(filepath.Join(sources, "web/module.yaml"))
	archives, _ := os.ReadDir(filepath.Join(into, "catalogue/web"))
	if string(manifest) != "name: web\nversion: 1.0.10\n" || len(archives) != 2 {
		t.Errorf("there are %d archives, and module.yaml has %q", len(archives), manifest)
	}
}
