package spec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
)

var exposedPattern = regexp.MustCompile(`^(\d+)(?:/(tcp|udp))?$`)

// Recipe is the content of a composed image on one platform.
type Recipe struct {
	Source *yamldoc.Node                             `doc:"source"`
	Base   Base                                      `json:"base"`
	Copy   []Copy                                    `json:"copy"`
	Links  map[resource.Location]resource.LinkTarget `json:"links"`
	Config ImageConfig                               `json:"config"`

	Platform oci.Platform
}

// Validate refuses an image with nothing in it.
func (r *Recipe) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	onScratch := n.Has("base") && n.Get("base").Text == scratch
	copies := n.Get("copy")
	copiesNothing := !n.Has("copy") || copies.Kind == yamldoc.List && len(copies.Items) == 0
	if onScratch && copiesNothing {
		faults.Addf(n.Where("copy"), "an image on scratch needs something to copy")
	}
}

// Input is a base, or what a copy reads from: an image, a file or a URL.
type Input struct {
	At     yamldoc.Position
	IsBase bool
	Image  oci.Source
	File   string
	URL    DownloadURL
	SHA256 SHA256
}

// String returns the input as the lock names it.
func (in Input) String() string { return cmp.Or(in.File, string(in.URL), in.Image.String()) }

// Inputs returns the base, unless that is scratch, and then each copy's.
func (r Recipe) Inputs() (inputs []Input) {
	if base, has := r.BaseInput(); has {
		inputs = append(inputs, base)
	}
	for _, c := range r.Copy {
		if in := c.Input(); in.String() != "" {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

// BaseInput returns false for scratch.
func (r Recipe) BaseInput() (Input, bool) {
	return Input{At: r.Source.Where("base"), IsBase: true, Image: oci.Source(r.Base)}, r.Base.Location != ""
}

const scratch = "scratch"

// Base is the image that another starts from. Its zero value is scratch.
type Base oci.Source

// UnmarshalText reads a source, or scratch.
func (b *Base) UnmarshalText(text []byte) error {
	if string(text) == scratch {
		return nil
	}
	return (*oci.Source)(b).UnmarshalText(text)
}

// Copy puts a file or folder into an image.
type Copy struct {
	Source *yamldoc.Node     `doc:"source"`
	File   string            `json:"file"`
	Image  oci.Source        `json:"image"`
	URL    DownloadURL       `json:"url"`
	SHA256 SHA256            `json:"sha256"`
	Src    Src               `json:"src"`
	Dest   resource.Location `json:"dest" doc:"required"`
	Mode   *resource.Mode    `json:"mode"`
	Owner  int               `json:"owner"`
	Group  int               `json:"group"`
}

var copySources = []string{"file", "image", "url"}

// Validate checks that there is one thing to copy, and no key that doesn't go with it.
func (c *Copy) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	stated := slices.DeleteFunc(slices.Clone(copySources), func(key string) bool { return !n.Has(key) })
	switch {
	case len(stated) != 1, n.Has("file") && n.Get("file").Kind == yamldoc.Text && c.File == "":
		faults.Addf(n.At, "a copy needs exactly one of file, image and url")
	case n.Has("image") && !n.Has("src"):
		faults.Addf(n.At, "a copy from an image needs src, the path in that image")
	case n.Has("file") && n.Has("src"):
		faults.Addf(n.Where("src"), "src is a path in an image or in a URL's archive, and doesn't go with file")
	case n.Has("sha256") && !n.Has("url"):
		faults.Addf(n.Where("sha256"), "sha256 is a download's, and goes only with url")
	case c.URL.IsUnprotected() && !n.Has("sha256"):
		faults.Addf(n.Where("url"), "anyone on the way could change a download over http; use https, or state its sha256")
	case c.URL != "" && !n.Has("src") && c.IntoFolder() && c.URL.FileName() == "":
		faults.Addf(n.Where("dest"), "the URL ends in no file's name, so dest must")
	}
	for key, id := range map[string]int{"owner": c.Owner, "group": c.Group} {
		if id < 0 || id > math.MaxInt32 {
			faults.Addf(n.Where(key), "%d is not the number of a user or group", id)
		}
	}
}

// Input returns what it reads from.
func (c Copy) Input() Input {
	in := Input{At: c.Source.At, Image: c.Image, File: c.File, URL: c.URL, SHA256: c.SHA256}
	if at := slices.IndexFunc(copySources, c.Source.Has); at >= 0 {
		in.At = c.Source.Where(copySources[at])
	}
	return in
}

// IntoFolder reports whether dest was written with a closing slash, so that a file
// keeps its name under it.
func (c Copy) IntoFolder() bool {
	return c.Source.Has("dest") && strings.HasSuffix(c.Source.Get("dest").Text, "/")
}

// Src is a path in an image or an archive, made absolute.
type Src string

// UnmarshalText validates and cleans the path.
func (s *Src) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return errors.New("src is empty; write / for everything")
	}
	return (*resource.Location)(s).UnmarshalText([]byte("/" + strings.TrimPrefix(string(text), "/")))
}

// DownloadURL is an http or https URL.
type DownloadURL string

// UnmarshalText validates the URL.
func (u *DownloadURL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	switch {
	case err == nil && parsed.User != nil, err != nil && strings.Contains(string(text), "@"):
		// The text isn't repeated, because it may hold a password.
		return errors.New("a URL takes no login, since it goes into the lock")
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http",
		strings.ContainsFunc(string(text), unicode.IsSpace):
		return fmt.Errorf("%q is not an https or http URL", text)
	}
	*u = DownloadURL(text)
	return nil
}

func (u DownloadURL) parsed() *url.URL {
	parsed, _ := url.Parse(string(u)) // decoding has parsed it
	return parsed
}

// IsUnprotected reports whether someone on the way could change what it gives.
func (u DownloadURL) IsUnprotected() bool {
	return u.parsed().Scheme == "http" && !resource.IsLoopback(u.Host())
}

// Host returns HOST[:PORT].
func (u DownloadURL) Host() string { return u.parsed().Host }

// FileName returns the last part of the path, or "" if that is no name.
func (u DownloadURL) FileName() string {
	if _, name := path.Split(u.parsed().Path); name != "." && name != ".." {
		return name
	}
	return ""
}

// Public leaves out the query, which may hold a token.
func (u DownloadURL) Public() string {
	public, _, _ := strings.Cut(string(u), "?")
	return public
}

// SHA256 is a digest, which may be written without its prefix.
type SHA256 digest.Digest

// UnmarshalText validates the hash.
func (s *SHA256) UnmarshalText(text []byte) error {
	id := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(strings.ToLower(string(text)), "sha256:"))
	if id.Validate() != nil {
		return fmt.Errorf("%q is not a SHA-256 hash, which is 64 hex digits", text)
	}
	*s = SHA256(id)
	return nil
}

// ImageConfig is how a composed image runs. What is nil or empty is the base's.
type ImageConfig struct {
	Entrypoint *Arguments                  `json:"entrypoint"`
	Cmd        *Arguments                  `json:"cmd"`
	User       string                      `json:"user"`
	Workdir    resource.Location           `json:"workdir"`
	Env        map[resource.EnvName]string `json:"env"`
	Labels     map[string]string           `json:"labels"`
	Ports      []ExposedPort               `json:"ports"`
}

// Arguments are a Command, or [] to clear the base's.
type Arguments Command

// Decode reads any of the three forms.
func (a *Arguments) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	if n.Kind != yamldoc.List || len(n.Items) > 0 {
		(*Command)(a).Decode(d, n)
	}
}

// ExposedPort is PORT/PROTOCOL.
type ExposedPort string

// UnmarshalText reads 80 or 53/udp.
func (p *ExposedPort) UnmarshalText(text []byte) error {
	match := exposedPattern.FindStringSubmatch(strings.ToLower(string(text)))
	if match != nil {
		if port, err := strconv.ParseUint(match[1], 10, 16); err == nil && port > 0 {
			*p = ExposedPort(fmt.Sprintf("%d/%s", port, cmp.Or(match[2], "tcp")))
			return nil
		}
	}
	return fmt.Errorf("%q is not a port such as 80 or 53/udp", text)
}
