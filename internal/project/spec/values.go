package spec

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/placeholder"
)

var (
	labelPattern     = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	imageNamePattern = regexp.MustCompile(`^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$`)
	idPattern        = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	// A generated id holds a whole name, and so may be longer than one that users write.
	referencePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	hostNamePattern  = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`)
)

// Name is the name of a project, node or module: a DNS label.
type Name string

// UnmarshalText validates the name.
func (n *Name) UnmarshalText(text []byte) error {
	if !labelPattern.Match(text) {
		return fmt.Errorf("the name %q must be a DNS label: up to 63 lower-case letters, digits and inner hyphens", text)
	}
	*n = Name(text)
	return nil
}

// Extensible lets x- keys stand among nodes, modules and their settings.
func (Name) Extensible() {}

// ImageName is a key of `images`.
type ImageName string

// UnmarshalText validates the name.
func (n *ImageName) UnmarshalText(text []byte) error {
	if !imageNamePattern.Match(text) || len(text) > 128 {
		return fmt.Errorf("the image name %q must be up to 128 lower-case letters and digits, with . _ or - between them", text)
	}
	*n = ImageName(text)
	return nil
}

// Extensible lets x- keys stand among images.
func (ImageName) Extensible() {}

// GateName is a key of the project's `images`: a name of its own, or MODULE/KEY to replace a module's image.
type GateName string

// UnmarshalText validates the name.
func (n *GateName) UnmarshalText(text []byte) error {
	*n = GateName(text)
	if module, key, both := bytes.Cut(text, []byte("/")); both && labelPattern.Match(module) {
		text = key
	}
	return new(ImageName).UnmarshalText(text)
}

// Extensible lets x- keys stand among images.
func (GateName) Extensible() {}

// ID names a resource or an own secret within its module.
type ID string

// UnmarshalText validates the id.
func (id *ID) UnmarshalText(text []byte) error {
	if !idPattern.Match(text) {
		return fmt.Errorf("the id %q must be up to 63 letters, digits, - and _", text)
	}
	*id = ID(text)
	return nil
}

// Extensible lets x- keys stand among own secrets.
func (ID) Extensible() {}

// Reference names a resource: an id of the same module, or <module>.<id>.
type Reference string

// UnmarshalText validates the form.
func (r *Reference) UnmarshalText(text []byte) error {
	module, id, qualified := strings.Cut(string(text), ".")
	if !qualified && !referencePattern.Match(text) || qualified && (!labelPattern.MatchString(module) || !referencePattern.MatchString(id)) {
		return fmt.Errorf("%q names nothing; write a resource's id, or MODULE.ID", text)
	}
	*r = Reference(text)
	return nil
}

// LocalPath is a path on the user's machine, as written.
type LocalPath string

// UnmarshalText validates the path.
func (p *LocalPath) UnmarshalText(text []byte) error {
	if len(text) == 0 || strings.ContainsFunc(string(text), unicode.IsControl) {
		return fmt.Errorf("%q is not a path", text)
	}
	literal, err := placeholder.Fill(string(text), noPlaceholders)
	*p = LocalPath(literal)
	return err
}

func noPlaceholders(ref placeholder.Ref) (string, error) {
	return "", fmt.Errorf("%s can't be filled here", ref)
}

// Destination is what ssh connects to.
type Destination string

// UnmarshalText refuses what ssh would read as an option, or hand to a shell.
func (d *Destination) UnmarshalText(text []byte) error {
	written := string(text)
	unsafe := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune("'`\"$;&<>|(){},", r)
	}
	host := written[strings.LastIndexByte(written, '@')+1:]
	if host == "" || written[0] == '-' || host[0] == '-' || strings.ContainsFunc(written, unsafe) {
		return fmt.Errorf("%q is not an SSH alias, [USER@]HOST or ssh://USER@HOST:PORT; put options in ssh_config", text)
	}
	if strings.Count(host, ":") == 1 && !strings.HasPrefix(written, "ssh://") {
		return fmt.Errorf("ssh doesn't take HOST:PORT; write ssh://%s", text)
	}
	*d = Destination(written)
	return nil
}

// HostAddress is an IP address or a host's name.
type HostAddress string

// UnmarshalText validates the address.
func (a *HostAddress) UnmarshalText(text []byte) error {
	switch address, err := netip.ParseAddr(string(text)); {
	case err != nil && (!hostNamePattern.Match(text) || len(bytes.Trim(text, "0123456789.")) == 0):
		return fmt.Errorf("%q is not an IP address or a host's name", text)
	case address.IsUnspecified() || address.IsMulticast():
		return fmt.Errorf("%s is no one machine's address", text)
	}
	*a = HostAddress(text)
	return nil
}

// RegistryHost is a registry's HOST[:PORT].
type RegistryHost string

// UnmarshalText validates the host.
func (h *RegistryHost) UnmarshalText(text []byte) error {
	if strings.Contains(string(text), "@") { // it isn't repeated, because it may hold a password
		return errors.New("a registry's HOST or HOST:PORT takes no login; use `docker login`, or a repository's auth_token_path")
	}
	if parsed, err := url.Parse("//" + string(text)); err != nil || len(text) == 0 || parsed.Host != string(text) {
		return fmt.Errorf("%q is not a registry's HOST or HOST:PORT", text)
	}
	*h = RegistryHost(text)
	return nil
}

// MaxAge is a duration, or zero for off.
type MaxAge resource.Duration

// UnmarshalText reads a positive duration or off.
func (a *MaxAge) UnmarshalText(text []byte) error {
	var age resource.Duration
	if !strings.EqualFold(string(text), "off") && (age.UnmarshalText(text) != nil || age == 0) {
		return fmt.Errorf("%q is neither a duration such as 7d nor off", text)
	}
	*a = MaxAge(age)
	return nil
}

// setOneOf stores text in lower case if that is one of the choices.
func setOneOf[Word interface {
	~string
	Words() []string
}](into *Word, written []byte, what string) error {
	word := strings.ToLower(string(written))
	choices := (*into).Words()
	if !slices.Contains(choices, word) {
		return fmt.Errorf("unknown %s %q%s", what, written, text.Suggest(word, choices))
	}
	*into = Word(word)
	return nil
}
