package composeimport

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/secret/detect"
)

// mountObject gives a service one of the top-level secrets or configs.
func (s *service) mountObject(kind, folder string, reference types.FileReferenceConfig, object types.FileObjectConfig) {
	name := reference.Source
	key := kind + "." + reference.Source
	s.used[key] = true
	s.noteUnsupported(key, object, "name", "file", "environment", "content", "external")
	file, from, err := readObject(key, object)
	r := installEntry{
		Owner: s.plain(s.key(key+".uid"), reference.UID, new(resource.Account)),
		Group: s.plain(s.key(key+".gid"), reference.GID, new(resource.Account)),
	}
	if reference.Mode != nil {
		r.Mode = s.plain(s.key(key+".mode"), fmt.Sprintf("%04o", *reference.Mode), new(resource.Mode))
	}
	text := string(file.Content)
	switch {
	case kind == "secrets", object.Environment != "" && detect.IsSecret(object.Environment, text):
		r.Content = s.wholeSecret(name, text, from)
		r.Mode = cmp.Or(r.Mode, "0444")
	case err != nil:
		s.note(key, "left out, since %v", err)
		return
	}
	// Services that want it with other rights each get a copy.
	stored := s.paths.name(fmt.Sprint(key, r.Owner, ":", r.Group, ":", r.Mode), kind+"/"+slug(name, "file"))
	s.addFile(stored, file, r)
	target := cmp.Or(reference.Target, name)
	if !path.IsAbs(target) {
		target = path.Join(folder, target)
	}
	s.mount(s.key(key), path.Join(s.folder(), stored), target, []string{"ro"})
}

// readObject also says where the content is from.
func readObject(key string, object types.FileObjectConfig) (_ File, from string, _ error) {
	switch {
	case bool(object.External):
		return File{}, key + ", which is external", errors.New("it is external")
	case object.Environment != "" && object.Content == "":
		return File{}, "the variable " + object.Environment, errors.New("its variable isn't set")
	case object.Environment != "":
		return File{Content: []byte(object.Content)}, "the variable " + object.Environment, nil
	case object.File == "":
		return File{Content: []byte(object.Content)}, key, nil
	}
	files, err := readMount(object.File)
	file, single := files["."]
	if err == nil && !single {
		err = errors.New("it is a folder")
	}
	return file, key + ", the file " + path.Base(object.File), err
}
