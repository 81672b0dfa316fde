package composefile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/leak"
	"github.com/outfit/outfit/internal/placeholder"
)

const (
	// What one mount holds beyond these is data, or belongs in an image.
	mostFiles, mostBytes = 200, 8 << 20
	largestSecret        = 1 << 20

	dataSetting = "data"
)

// placement is where a relative mount is on the node, and the resources that a container must follow for it.
type placement struct {
	path   string
	follow []string
}

// folder has what the module puts on a node.
func (t *translation) folder() string { return "/opt/outfit/" + string(t.name) }

// within returns a path from the Compose project's folder.
func (t *translation) within(name string) (relative string, inside bool) {
	relative, err := filepath.Rel(t.WorkingDir, name)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}

// place makes module files of what a service only reads, and an access of the rest.
func (t *translation) place(key string, volume types.ServiceVolumeConfig, inHome bool) placement {
	name, inside := t.within(volume.Source)
	if !inside {
		name = filepath.Base(volume.Source)
	}
	name = t.paths.name(volume.Source, name)
	if t.nodePath(key, path.Join("/", name)) == "" {
		return placement{}
	}
	files, err := readMount(volume.Source)
	switch {
	case inHome:
		err = errors.New("it is in your home")
	case err == nil && t.isWritten(volume.Source, files):
		err = errors.New("a service may write to it")
	}
	if err != nil {
		source := path.Join("${setting:"+dataSetting+"}", placeholder.Escape(name))
		t.manifest.Settings = map[string]string{dataSetting: "/srv/" + string(t.name)}
		t.addAccess(source, volume.ReadOnly)
		t.note(key, "not copied, since %v; the node must have %s, and the setting %s moves that", err, path.Join("/srv", string(t.name), name), dataSetting)
		return placement{path: source}
	}
	placed := placement{path: path.Join(t.folder(), "files", placeholder.Escape(name))}
	for _, inner := range slices.Sorted(maps.Keys(files)) {
		if id := t.addFile(path.Join("files", name, inner), files[inner], resource{}); inner != "." {
			placed.follow = append(placed.follow, id)
		}
	}
	return placed
}

// isWritten takes a writable mount for data, unless it is plainly configuration that lacks its :ro.
func (t *translation) isWritten(source string, files map[string]File) bool {
	single, isFile := files["."]
	for _, config := range t.Services {
		for _, volume := range config.Volumes {
			if volume.ReadOnly || volume.Type != types.VolumeTypeBind {
				continue
			}
			around, inside := strings.HasPrefix(source, volume.Source+"/"), strings.HasPrefix(volume.Source, source+"/")
			isConfiguration := strings.HasSuffix(volume.Target, ".d") || strings.HasPrefix(volume.Target, "/usr/share/")
			if volume.Source == source && isFile {
				isConfiguration = len(single.Content) > 0 && isText(string(single.Content)) && path.Base(source) != "acme.json"
			}
			if !isConfiguration && (volume.Source == source || around && volume.Source != t.WorkingDir || inside && isFolder(volume.Source)) {
				return true
			}
		}
	}
	return false
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err != nil || info.IsDir() // Compose would make a missing one
}

// readMount returns a folder's files by their paths in it, or a single file as ".".
func readMount(source string) (map[string]File, error) {
	source, err := filepath.EvalSymlinks(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it isn't here")
	} else if err != nil {
		return nil, errors.New("it can't be read")
	}
	files, size := map[string]File{}, int64(0)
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
		case info.IsDir():
			return nil
		case !info.Mode().IsRegular() || new(decl.Location).UnmarshalText([]byte("/"+inner)) != nil || !isText(inner):
			return errors.New("it holds more than ordinary files")
		case len(files) == mostFiles || size+info.Size() > mostBytes:
			return fmt.Errorf("it has more than %d files or 8 MiB", mostFiles)
		}
		content, err := os.ReadFile(name) //nolint:gosec // the user's own files, read with the user's own rights
		if err != nil {
			return errors.New("it can't be read")
		}
		files[filepath.ToSlash(inner)], size = File{content, info.Mode().Perm()}, size+info.Size()
		return nil
	})
	if err == nil && len(files) == 0 {
		err = errors.New("it is empty")
	}
	return files, err
}

// addFile puts a file under the module's folder on the node, with its secrets taken out. It returns the resource's id.
func (t *translation) addFile(name string, file File, r resource) string {
	shown := strings.TrimPrefix(name, "files/")
	r.ID, r.Type, r.Path = t.ids.name(name, slug(shown, "file")), "file", path.Join(t.folder(), placeholder.Escape(name))
	if slices.ContainsFunc(t.mounted, func(other resource) bool { return other.ID == r.ID }) {
		return r.ID
	}
	// Its owner here means nothing on the node, so any user of the container may read it.
	if file.Mode&0o100 != 0 {
		file.Mode = 0o755
	} else {
		file.Mode = 0o644
	}
	r.Mode = cmp.Or(r.Mode, fmt.Sprintf("%04o", file.Mode))
	text := string(file.Content)
	switch {
	case r.Content != "":
	case leak.IsSecretFile(name, file.Content) || !isText(text) && len(t.secrets.places(text)) > 0:
		r.Content = t.wholeSecret(path.Base(name), text, "the file "+shown)
	default:
		if isText(text) && len(t.secrets.places(text)) > 0 {
			r.Template, file.Content = true, []byte(t.secrets.conceal(text, path.Base(name), "the file "+shown))
		}
		r.Source, t.files[name] = placeholder.Escape(name), file
	}
	t.mounted = append(t.mounted, r)
	return r.ID
}

// wholeSecret returns the content of a file that is all secret. A line keeps its break outside
// the secret, as `secret set` would drop it.
func (t *translation) wholeSecret(name, content, from string) string {
	if t.secrets.hasToken(content) {
		return t.secrets.conceal(content, name, from)
	}
	lineEnd := ""
	if line, rest, _ := strings.Cut(content, "\n"); rest == "" {
		line = strings.TrimSuffix(line, "\r")
		content, lineEnd = line, content[len(line):]
	}
	if len(content) > largestSecret {
		t.note(from, "is past a secret's limit of 1 MiB")
		content = ""
	}
	return t.secrets.add(name, content, from).placeholder() + lineEnd
}
