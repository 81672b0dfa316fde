package ignore

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Omitted are the paths that are left out of a folder, sorted. A folder that is left out whole ends
// in a slash, and what is in it isn't listed.
type Omitted []string

// Has reports whether a path is left out, by itself or with a folder above it.
func (o Omitted) Has(name string) bool {
	_, found := slices.BinarySearch(o, name)
	for folder := name; !found && folder != "." && folder != "/"; folder = path.Dir(folder) {
		_, found = slices.BinarySearch(o, folder+"/")
	}
	return found
}

// verdict is what becomes of one entry of a folder.
type verdict int

const (
	// keep and omit cover all that is in a folder.
	keep verdict = iota
	omit
	// keepAndSearch keeps the entry, and judges what is in it.
	keepAndSearch
	// omitAndSearch keeps a folder only if something in it is kept.
	omitAndSearch
)

// judge takes an absolute path.
type judge func(path string, isFolder bool) (verdict, error)

// omittedFrom follows no link.
func omittedFrom(root string, judge judge) (Omitted, error) {
	omitted, _, err := search(root, ".", judge)
	slices.Sort(omitted)
	return omitted, err
}

func search(root, folder string, judge judge) (omitted Omitted, keptAny bool, _ error) {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return nil, false, err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		v, err := judge(filepath.Join(root, name), entry.IsDir())
		var below Omitted
		keptBelow := false
		if err == nil && entry.IsDir() && (v == keepAndSearch || v == omitAndSearch) {
			below, keptBelow, err = search(root, name, judge)
		}
		switch {
		case err != nil:
			return nil, false, err
		case v == keep || v == keepAndSearch || keptBelow:
			keptAny = true
			omitted = append(omitted, below...)
		case entry.IsDir():
			omitted = append(omitted, name+"/")
		default:
			omitted = append(omitted, name)
		}
	}
	return omitted, keptAny, nil
}

// isPrivate reports whether a name is left out of everything, at any depth, unless the user names it.
func isPrivate(base string) bool { return base == ".git" || strings.HasPrefix(base, ".env") }
