package composeimport

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/secret/detect"
)

// What one mount holds beyond these is data, or belongs in an image.
const mostFiles, mostBytes = 200, 8 << 20

var (
	configurationFolder = regexp.MustCompile(`^/etc/|\.d$|^/usr/share/(nginx|caddy)(/html)?$`)
	configurationFile   = regexp.MustCompile(`(?i)^/etc/|\.(conf|cnf|cfg|ini|toml|ya?ml|xml|properties|env|sh|sql|html|pem|crt|key|template)$|(config|settings)[^/]*$|file$`)
)

// isWritten takes a writable mount for data, unless it is plainly configuration that lacks its :ro.
func (t *translation) isWritten(source string, files map[string]File) bool {
	for _, config := range t.Services {
		for _, volume := range config.Volumes {
			switch {
			case volume.ReadOnly || volume.Type != types.VolumeTypeBind:
			case volume.Source == source && !isConfiguration(volume.Target, files),
				strings.HasPrefix(source, volume.Source+"/") && volume.Source != t.WorkingDir &&
					!configurationFolder.MatchString(volume.Target),
				strings.HasPrefix(volume.Source, source+"/") && isFolder(volume.Source) &&
					!configurationFolder.MatchString(volume.Target):
				return true
			}
		}
	}
	return false
}

// isMountedWritable reports whether any service may write to a file.
func (t *translation) isMountedWritable(name string) bool {
	for _, config := range t.Services {
		for _, volume := range config.Volumes {
			covers := name == volume.Source || strings.HasPrefix(name, volume.Source+"/") && volume.Source != t.WorkingDir
			if covers && volume.Type == types.VolumeTypeBind && !volume.ReadOnly {
				return true
			}
		}
	}
	return false
}

func isConfiguration(target string, files map[string]File) bool {
	if single, is := files["."]; is {
		return configurationFile.MatchString(target) && len(single.Content) > 0 && isText(string(single.Content)) &&
			path.Base(target) != "acme.json"
	}
	// What a service keeps under /etc shows in its keys and databases.
	for name, file := range files {
		if strings.HasPrefix(target, "/etc/") &&
			(!isText(string(file.Content)) || detect.IsSecretFile(name, file.Content) || path.Base(name) == "acme.json") {
			return false
		}
	}
	return configurationFolder.MatchString(target)
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err != nil || info.IsDir() // Compose would make a missing one
}

// readMount returns a folder's files and empty folders by their paths in it, or a single file as ".".
func readMount(source string) (map[string]File, error) {
	source, err := filepath.EvalSymlinks(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it isn't here")
	} else if err != nil {
		return nil, errors.New("it can't be read")
	}
	files := map[string]File{}
	size := int64(0)
	err = filepath.WalkDir(source, func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		inner, _ := filepath.Rel(source, name) // the walk starts there
		switch {
		case err != nil:
			return errors.New("it can't be read")
		case slices.Contains([]string{".git", "outfit.yaml", "compose.yaml", "docker-compose.yml"}, entry.Name()) && inner != ".":
			return errors.New("it is a whole project")
		case !info.Mode().IsRegular() && !info.IsDir() || new(resource.Location).UnmarshalText([]byte("/"+inner)) != nil ||
			!isText(inner):
			return errors.New("it holds more than ordinary files")
		case info.IsDir():
			if entries, err := os.ReadDir(name); err == nil && len(entries) == 0 && inner != "." {
				files[filepath.ToSlash(inner)] = File{Mode: fs.ModeDir}
			}
			return nil
		case len(files) >= mostFiles || size+info.Size() > mostBytes:
			return fmt.Errorf("it has more than %d files or 8 MiB", mostFiles)
		}
		content, err := os.ReadFile(name) //nolint:gosec // the user's own files, read with the user's own rights
		if err != nil {
			return errors.New("it can't be read")
		}
		files[filepath.ToSlash(inner)] = File{content, info.Mode().Perm()}
		size = size + info.Size()
		return nil
	})
	if err == nil && len(files) == 0 {
		err = errors.New("it is empty")
	}
	return files, err
}
