// Record builds the modules of catalogue/ into Outfit. Run it at the top of the repository, with `make catalogue`.
//
// It never replaces an archive, since a lock may name it. A module that has changed under a version that is
// already recorded gets the next patch version.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/module/builtin"
	"github.com/outfit/outfit/internal/module/pack"
	"github.com/outfit/outfit/internal/module/repository"
	"github.com/outfit/outfit/internal/project/spec"
)

var versionLine = regexp.MustCompile(`(?m)^version: (\d+\.\d+\.)(\d+)$`)

func main() {
	if err := recordAll("catalogue", "internal/module/builtin"); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func recordAll(sources, into string) error {
	names, err := repository.Folder(sources).Names()
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("%s has no modules", sources)
	}
	for _, name := range names {
		if err := record(filepath.Join(sources, string(name)), name, into); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func record(folder string, name spec.Name, into string) error {
	var archive bytes.Buffer
	if _, err := pack.Pack(&archive, folder, nil); err != nil {
		return err
	}
	present, err := pack.Load(bytes.NewReader(archive.Bytes()))
	if err != nil {
		return err
	}
	manifest := present.Files[pack.Manifest]
	stated := versionLine.FindSubmatch(manifest)
	if stated == nil {
		return errors.New("its module.yaml needs a line such as `version: 1.0.0`")
	}
	at, err := version.Parse(string(stated[1]) + string(stated[2]))
	if err != nil {
		return err
	}
	target := filepath.Join(into, builtin.ArchivePath(name, at))
	earlier, err := os.ReadFile(target)
	if errors.Is(err, fs.ErrNotExist) {
		fmt.Println("recording", name, at)
		return write(target, archive.Bytes())
	} else if err != nil {
		return err
	}
	recorded, err := pack.Load(bytes.NewReader(earlier))
	if err != nil || recorded.Digest == present.Digest {
		return err
	}
	patch, err := strconv.Atoi(string(stated[2]))
	if err != nil {
		return err
	}
	raised := bytes.Replace(manifest, stated[0], fmt.Appendf(nil, "version: %s%d", stated[1], patch+1), 1)
	if err := write(filepath.Join(folder, pack.Manifest), raised); err != nil {
		return err
	}
	return record(folder, name, into)
}

func write(file string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil { //nolint:gosec // an ordinary source folder
		return err
	}
	return os.WriteFile(file, content, 0o644) //nolint:gosec // an ordinary source file
}
