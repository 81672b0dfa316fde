package resource

import "github.com/opencontainers/go-digest"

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

func (f *File) mayCreate(p Path) bool { return f.Path.Within(p) }
