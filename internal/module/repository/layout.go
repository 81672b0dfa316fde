package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	indexFile   = "index.json"
	indexFormat = 1
)

// index is index.json. An entry is read only when it is needed, and rewritten as it was.
type index struct {
	Format  int                                   `json:"index"`
	Modules map[string]map[string]json.RawMessage `json:"modules"`
}

// listedFile is where an entry's archive is. The rest of the entry is a spec.Summary.
type listedFile struct {
	Archive string `json:"archive"`
	// Digest is that of the file, not of the module in it.
	Digest digest.Digest `json:"digest"`
}

func parseIndex(place string, data []byte) (index, error) {
	var parsed index
	switch err := yamldoc.UnmarshalJSON(data, &parsed); {
	case parsed.Format > indexFormat:
		return index{}, fmt.Errorf("%s has format %d, and this Outfit reads %d; upgrade Outfit", place, parsed.Format, indexFormat)
	case err != nil:
		return index{}, fmt.Errorf("%s is not an index of modules: %w", place, err)
	case parsed.Format != indexFormat || parsed.Modules == nil:
		return index{}, fmt.Errorf(`%s is not an index of modules, which has the keys "index" and "modules"`, place)
	default:
		return parsed, nil
	}
}

func (i index) entry(name spec.Name, release Release) json.RawMessage {
	for _, spelling := range release.tagSpellings("+") {
		if entry, found := i.Modules[string(name)][spelling]; found {
			return entry
		}
	}
	return nil
}

func (i index) file(name spec.Name, release Release) (listedFile, error) {
	entry := i.entry(name, release)
	file := listedFile{Archive: archivePath(name, release.Version)}
	if entry == nil {
		return file, errGone
	}
	err := json.Unmarshal(entry, &file)
	if err == nil && file.Digest != "" {
		err = file.Digest.Validate()
	}
	if err != nil {
		return file, fmt.Errorf("its entry in %s is not valid: %w", indexFile, err)
	}
	return file, nil
}

func archivePath(name spec.Name, v version.Version) string {
	return fmt.Sprintf("%s/%[1]s-%s.tar.gz", name, v)
}

// Layout is a folder for a web server to serve as a repository.
type Layout string

// Publish writes the archive and then the index, so that readers never meet an entry without its archive.
func (l Layout) Publish(_ context.Context, p Package) (existing digest.Digest, err error) {
	name := p.Summary.Name
	folder := string(l)
	if err := os.MkdirAll(filepath.Join(folder, string(name)), 0o755); err != nil { //nolint:gosec // a web server must read it
		return "", err
	}
	held, err := atomicfile.Lock(filepath.Join(folder, ".lock"))
	if err != nil {
		return "", err
	}
	defer held.Close()
	data, err := os.ReadFile(filepath.Join(folder, indexFile))
	if errors.Is(err, fs.ErrNotExist) {
		data, err = json.Marshal(index{indexFormat, map[string]map[string]json.RawMessage{}})
	}
	if err != nil {
		return "", err
	}
	listed, err := parseIndex(filepath.Join(folder, indexFile), data)
	if err != nil {
		return "", err
	}
	file, err := listed.file(name, Release{Version: p.Summary.Version})
	if err == nil {
		return contentOf(os.OpenInRoot(folder, file.Archive))
	} else if !errors.Is(err, errGone) {
		return "", err
	}
	// An archive that the index has lost was published all the same.
	if found, err := contentOf(os.OpenInRoot(folder, file.Archive)); !errors.Is(err, fs.ErrNotExist) && found != p.Digest {
		return found, err
	}
	file.Digest = digest.FromBytes(p.Archive)
	data, err = listed.with(data, file, p.Summary)
	if err != nil {
		return "", err
	}
	if err := atomicfile.WriteFile(filepath.Join(folder, file.Archive), p.Archive, 0o644); err != nil {
		return "", err
	}
	return "", atomicfile.WriteFile(filepath.Join(folder, indexFile), data, 0o644)
}

// with adds an entry to the text that the index was read from, whose other keys stay.
func (i index) with(data []byte, file listedFile, summary spec.Summary) (_ []byte, err error) {
	var keys map[string]json.RawMessage
	versions := i.Modules[string(summary.Name)]
	if versions == nil {
		versions = map[string]json.RawMessage{}
	}
	i.Modules[string(summary.Name)] = versions
	versions[summary.Version.String()], err = json.Marshal(struct {
		listedFile
		spec.Summary
	}{file, summary})
	if err = cmp.Or(err, yamldoc.UnmarshalJSON(data, &keys)); err != nil {
		return nil, err
	}
	keys["modules"], err = json.Marshal(i.Modules)
	if err != nil {
		return nil, err
	}
	data, err = json.MarshalIndent(keys, "", " ")
	return append(data, '\n'), err
}
