package composeimport

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/node/resource"
)

func (s *service) addMounts(isJob bool) {
	for _, volume := range s.config.Volumes {
		key := s.key("volumes[" + volume.Target + "]")
		s.noteUnsupported(key, volume, "type", "source", "target", "read_only", "bind", "volume", "tmpfs", "consistency")
		switch {
		case s.plain(key, volume.Target, new(resource.Location)) == "" ||
			volume.Source != "" && s.secrets.hasToken(volume.Source) && s.plain(key, volume.Source, nil) == "":
		case volume.Type == types.VolumeTypeVolume:
			s.noteUnsupported(key+".volume", volume.Volume)
			s.mount(key, s.volumeName(volume), volume.Target, optionsOf(volume))
		case volume.Type == types.VolumeTypeBind:
			s.noteUnsupported(key+".bind", volume.Bind, "selinux", "create_host_path")
			s.bind(key, volume)
		case volume.Type == types.VolumeTypeTmpfs && !isJob:
			s.out.Tmpfs = append(s.out.Tmpfs, s.plainList(key, []string{tmpfsOf(volume)}, new(resource.Tmpfs))...)
		default:
			s.note(key, "a mount of type %s is not translated", volume.Type)
		}
	}
	for _, tmpfs := range s.config.Tmpfs {
		if target, _, _ := strings.Cut(tmpfs, ":"); !isJob && !s.mountsAt(s.key("tmpfs"), target) {
			s.out.Tmpfs = append(s.out.Tmpfs, s.plainList(s.key("tmpfs"), []string{tmpfs}, new(resource.Tmpfs))...)
		}
	}
	for _, reference := range s.config.Secrets {
		s.mountObject("secrets", "/run/secrets",
			types.FileReferenceConfig(reference), types.FileObjectConfig(s.Secrets[reference.Source]))
	}
	for _, reference := range s.config.Configs {
		s.mountObject("configs", "/", types.FileReferenceConfig(reference), types.FileObjectConfig(s.Configs[reference.Source]))
	}
}

// mount takes a source as a module writes it.
func (s *service) mount(key, source, target string, options []string) {
	rest := strings.TrimSuffix(target+":"+strings.Join(options, ","), ":")
	if source != "" && !s.mountsAt(key, target) && s.plain(key, "/source:"+rest, new(resource.Volume)) != "" {
		s.out.Volumes = append(s.out.Volumes, source+":"+s.plain(key, rest, nil))
	}
}

func (s *service) mountsAt(key, target string) bool {
	taken := slices.Contains(s.targets, path.Clean(target))
	s.targets = append(s.targets, path.Clean(target))
	if taken {
		s.note(key, "left out, since something else is mounted at %s", target)
	}
	return taken
}

func optionsOf(volume types.ServiceVolumeConfig) (options []string) {
	if volume.ReadOnly {
		options = append(options, "ro")
	}
	if volume.Bind != nil && volume.Bind.SELinux != "" {
		options = append(options, volume.Bind.SELinux)
	}
	return options
}

func tmpfsOf(volume types.ServiceVolumeConfig) string {
	options := optionsOf(volume)
	if volume.Tmpfs != nil && volume.Tmpfs.Size > 0 {
		options = append(options, fmt.Sprintf("size=%d", volume.Tmpfs.Size))
	}
	if volume.Tmpfs != nil && volume.Tmpfs.Mode > 0 {
		options = append(options, fmt.Sprintf("mode=%o", volume.Tmpfs.Mode))
	}
	return strings.TrimSuffix(volume.Target+":"+strings.Join(options, ","), ":")
}

func (s *service) volumeName(volume types.ServiceVolumeConfig) string {
	if volume.Source == "" {
		return s.volumes.name(s.key(volume.Target), slug(s.out.ID+volume.Target, "volume"))
	}
	key := "volumes." + volume.Source
	declared := s.Volumes[volume.Source]
	name := s.volumes.name(key, cmp.Or(strings.TrimLeft(volume.Source, "._-"), "volume"))
	if declared.Driver == "local" {
		declared.Driver = ""
	}
	s.used[key] = true
	s.note(key, "starts empty, as outfit_%s_%s; copy into that any data that %s has", s.name, name, declared.Name)
	s.noteUnsupported(key, declared, "name", "external")
	return name
}

// bind mounts an absolute path from the node as it is, and copies a relative one from the Compose project.
func (s *service) bind(key string, volume types.ServiceVolumeConfig) {
	written := volume.Source
	for _, other := range s.written.Services[s.config.Name].Volumes {
		if other.Target == volume.Target {
			written = other.Source
		}
	}
	_, inside := s.within(volume.Source)
	if path.IsAbs(written) && (!inside || s.WorkingDir == "/") {
		source := s.nodePath(key, path.Clean(written))
		// No resource may name the root, and it is always there.
		if source != "" && new(resource.Path).UnmarshalText([]byte(written)) == nil {
			s.addAccess(source, volume.ReadOnly)
		}
		s.mount(key, source, volume.Target, optionsOf(volume))
		return
	}
	placed := s.place(key, volume, strings.HasPrefix(written, "~"))
	s.mount(key, placed.path, volume.Target, optionsOf(volume))
	s.out.RestartOn = append(s.out.RestartOn, slices.DeleteFunc(slices.Clone(placed.follow), func(id string) bool {
		return slices.Contains(s.out.RestartOn, id)
	})...)
}

func (t *translation) nodePath(key, name string) string {
	if strings.Contains(name, ":") {
		t.note(key, "left out, since a mount's path can't hold a colon")
		return ""
	}
	return t.plain(key, name, new(resource.Location))
}

func (t *translation) addAccess(name string, readOnly bool) {
	at := slices.IndexFunc(t.manifest.Accesses, func(a access) bool { return a.Path == name })
	if at < 0 {
		at = len(t.manifest.Accesses)
		t.manifest.Accesses = append(t.manifest.Accesses, access{name, "read"})
	}
	if !readOnly {
		t.manifest.Accesses[at].Mode = "write"
	}
}
