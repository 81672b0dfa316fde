package scan

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/google/osv-scalibr/extractor/filesystem"
	"github.com/google/osv-scalibr/extractor/filesystem/language/ruby/gemspec"
)

// Of osv-scalibr's extractors only the one for gems fits. That for Composer reads lock files, which list what
// isn't installed. That for .NET counts packages that bring no code, and conda's takes every package for PyPI's.

// readGemspec reads the specification that RubyGems writes when it installs a gem.
func (x *indexer) readGemspec(content *Content, r io.Reader) error {
	input := &filesystem.ScanInput{FS: fstest.MapFS{}, Path: "installed.gemspec", Reader: r}
	inventory, err := gemspec.Extractor{}.Extract(x.ctx, input)
	if err != nil || len(inventory.Packages) == 0 {
		return errNoIdentity
	}
	x.add(content, newPackage(KindGem, inventory.Packages[0].Name, inventory.Packages[0].Version))
	return nil
}

// readComposerList reads vendor/composer/installed.json.
func (x *indexer) readComposerList(content *Content, r io.Reader) error {
	var document json.RawMessage
	if err := decodeJSON(r, maxDatabaseBytes, &document); err != nil {
		return err
	}
	var list struct {
		Packages []struct{ Name, Version string }
	}
	var err error
	if bytes.HasPrefix(document, []byte("[")) { // Composer 1 wrote the bare list
		err = json.Unmarshal(document, &list.Packages)
	} else {
		err = json.Unmarshal(document, &list)
	}
	for _, pkg := range list.Packages {
		switch {
		case pkg.Name == "" || pkg.Version == "":
			err = errNoIdentity
		case strings.HasPrefix(pkg.Version, "dev-"): // a branch has no place among versions
			content.Omission = ComposerBranch
		default:
			x.add(content, newPackage(KindComposer, strings.ToLower(pkg.Name), strings.TrimPrefix(pkg.Version, "v")))
		}
	}
	return err
}

// readDotNetList reads the .deps.json of an application or of a shared framework.
func (x *indexer) readDotNetList(content *Content, r io.Reader) error {
	type assets struct{ Runtime, Native, RuntimeTargets map[string]struct{} }
	var list struct {
		RuntimeTarget struct{ Name string }
		Targets       map[string]map[string]assets
		Libraries     map[string]struct{ Type string }
	}
	if err := decodeJSON(r, maxDatabaseBytes, &list); err != nil {
		return err
	}
	var err error
	for _, key := range slices.Sorted(maps.Keys(list.Libraries)) {
		kind := strings.ToLower(list.Libraries[key].Type)
		files, listed := list.Targets[list.RuntimeTarget.Name][key]
		// A package with no files is a placeholder for code that the framework has.
		isEmpty := listed && len(files.Runtime)+len(files.Native)+len(files.RuntimeTargets) == 0
		if kind != "package" && kind != "runtimepack" || isEmpty {
			continue
		}
		name, version, _ := strings.Cut(key, "/")
		if name == "" || version == "" {
			err = errNoIdentity
			continue
		}
		x.add(content, newPackage(KindNuGet, strings.TrimPrefix(name, "runtimepack."), version))
	}
	return err
}

// readCondaRecord reads a file in conda-meta. A package that may be a Python library gets a guess
// at its name on PyPI.
func (x *indexer) readCondaRecord(content *Content, r io.Reader) error {
	var record struct {
		Name, Version, Build string
		Depends              []string
	}
	if err := decodeJSON(r, maxDatabaseBytes, &record); err != nil {
		return err
	}
	if record.Name == "" || record.Version == "" {
		return errNoIdentity
	}
	pkg := newPackage(KindConda, record.Name, record.Version)
	needsPython := slices.ContainsFunc(record.Depends, func(dependency string) bool { return strings.HasPrefix(dependency+" ", "python ") })
	_, isProgram := pkg.upstream()
	inDoubt := record.Build == "" && !isProgram
	if needsPython || strings.HasPrefix(record.Build, "py") || inDoubt {
		pkg.Guesses = []string{record.Name}
	}
	x.add(content, pkg)
	return nil
}
