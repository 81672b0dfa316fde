package composeimport

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/secret/detect"
)

const (
	// A file with more secrets than this becomes a single secret.
	mostSecrets   = 20
	largestSecret = 1 << 20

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

// place copies what a service only reads into the module's files, and declares anything else under accesses.
func (t *translation) place(key string, volume types.ServiceVolumeConfig, inHome bool) placement {
	name, inside := t.within(volume.Source)
	if !inside {
		name = "outside/" + filepath.Base(volume.Source)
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
		t.note(key, "not copied, since %v; the node must have %s, and the setting %s moves that",
			err, path.Join("/srv", string(t.name), name), dataSetting)
		return placement{path: source}
	}
	if !volume.ReadOnly {
		t.note(key, "is taken for configuration and written once, since the service may change it; if it doesn't, drop `seed: true`, so that your edits reach the node")
	}
	placed := placement{path: path.Join(t.folder(), "files", placeholder.Escape(name))}
	for _, inner := range slices.Sorted(maps.Keys(files)) {
		entry := installEntry{Seed: t.isMountedWritable(filepath.Join(volume.Source, inner))}
		if files[inner].Mode.IsDir() {
			t.addFolder(path.Join("files", name, inner))
		} else if id := t.addFile(path.Join("files", name, inner), files[inner], entry); inner != "." {
			placed.follow = append(placed.follow, id)
		}
	}
	return placed
}

// addFolder makes an empty one, which may be where another mount goes.
func (t *translation) addFolder(name string) {
	r := installEntry{
		ID:   t.ids.name(name, slug(strings.TrimPrefix(name, "files/"), "folder")),
		Type: "directory",
		Path: path.Join(t.folder(), placeholder.Escape(name)),
	}
	if !slices.ContainsFunc(t.mounted, func(other installEntry) bool { return other.ID == r.ID }) {
		t.mounted = append(t.mounted, r)
	}
}

// addFile puts a file under the module's folder on the node, with its secrets taken out. It returns the resource's id.
func (t *translation) addFile(name string, file File, r installEntry) string {
	shown := strings.TrimPrefix(name, "files/")
	r.ID = t.ids.name(name, slug(shown, "file"))
	r.Type = "file"
	r.Path = path.Join(t.folder(), placeholder.Escape(name))
	if slices.ContainsFunc(t.mounted, func(other installEntry) bool { return other.ID == r.ID }) {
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
	case t.isAllSecret(name, text):
		r.Content = t.wholeSecret(path.Base(name), text, "the file "+shown)
	default:
		if isText(text) && len(t.secrets.spans(name, text)) > 0 {
			r.Template = true
			file.Content = []byte(t.secrets.extractFromFile(text, shown, t.secrets.spans(name, text)))
		}
		r.Source = placeholder.Escape(name)
		t.files[name] = file
	}
	t.mounted = append(t.mounted, r)
	return r.ID
}

func (t *translation) isAllSecret(name, content string) bool {
	if detect.IsSecretFile(name, []byte(content)) {
		return true
	} else if isText(content) {
		return len(t.secrets.search(name, content)) > mostSecrets
	}
	_, known := t.secrets.known(content)
	return len(known) > 0
}

// wholeSecret returns the content of a file that is all secret. A line keeps its break outside
// the secret, as `secret set` would drop it.
func (t *translation) wholeSecret(name, content, from string) string {
	if t.secrets.hasToken(content) {
		return t.secrets.extractSecrets(content, name, from)
	}
	lineEnd := ""
	if line, rest, _ := strings.Cut(content, "\n"); rest == "" {
		line = strings.TrimSuffix(line, "\r")
		lineEnd = content[len(line):]
		content = line
	}
	if len(content) > largestSecret {
		t.note(from, "is past a secret's limit of 1 MiB")
		content = ""
	}
	return t.secrets.add(name, content, from).placeholder() + lineEnd
}
