package resource

import (
	"slices"

	"github.com/opencontainers/go-digest"
)

// Ownership is a user and a group, each a name on the node or a number.
type Ownership struct {
	Owner Account `json:"owner,omitempty"`
	Group Account `json:"group,omitempty"`
}

// File is a regular file. Content that is large or not text is a Blob instead.
type File struct {
	Path    Path          `json:"path"`
	Content string        `json:"content"`
	Blob    digest.Digest `json:"blob,omitempty"`
	Mode    Mode          `json:"mode"`
	Ownership
	Secrets []Secret `json:"secrets,omitempty"`
	// Seed means that the file is written only where there is none, and then belongs to a program.
	Seed bool `json:"seed,omitempty"`
}

// MayWrite reports whether r is a container that mounts a path, or a folder above it, without :ro.
// It also holds for a service, which sees the whole machine.
func (r Resource) MayWrite(p Path) bool {
	writes := func(v Volume) bool { return !v.Named() && !v.ReadOnly() && p.Within(Path(v.Source)) }
	return Is[*Service](r) || Is[*Container](r) && slices.ContainsFunc(r.Volumes(), writes)
}

// IsSeed reports whether r is a file with Seed.
func (r Resource) IsSeed() bool {
	file, isFile := r.Body.(*File)
	return isFile && file.Seed
}

// FilledDigest is Digest with the secrets filled in. It is empty, and so equals no file's, if one can't be opened.
func (f *File) FilledDigest(open func(Secret) (string, error)) digest.Digest {
	if len(f.Secrets) == 0 {
		return f.Digest()
	}
	content, err := FillSecrets(f.Content, "", f.Secrets, open)
	if err != nil {
		return ""
	}
	return digest.FromString(content)
}

// Digest returns the digest of the file's content, with no secret filled in.
func (f *File) Digest() digest.Digest {
	if f.Blob != "" {
		return f.Blob
	}
	return digest.FromString(f.Content)
}

// Type returns "file".
func (*File) Type() string { return "file" }

func (*File) class() Class { return Installed }

func (f *File) subject() string { return string(f.Path) }

func (f *File) path() (Path, bool) { return f.Path, true }

func (f *File) ownership() Ownership { return f.Ownership }

func (f *File) secrets() []Secret { return f.Secrets }

func (f *File) text() (string, bool) { return f.Content, f.Blob == "" }

func (*File) textKeys() []string { return []string{"content", "blob"} }

func (f *File) removalNote() string {
	if f.Seed {
		return "it is a seed, so it stays if it has been changed"
	}
	return ""
}

func (f *File) mayCreate(p Path) bool { return f.Path.Within(p) }

// IsPrivate reports whether the mode keeps other users from reading a file.
func (m Mode) IsPrivate() bool { return m&0o004 == 0 }
