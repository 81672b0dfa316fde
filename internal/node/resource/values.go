package resource

import (
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/text"
)

// StateFolder is where a node keeps Outfit's own files.
const StateFolder Path = "/var/lib/outfit"

var (
	accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*\$?$`)
	envPattern     = regexp.MustCompile(`^[^=\s\x00]+$`)
	unitPattern    = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,240}$`)
	unitSuffixes   = []string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".swap", ".target"}
)

// Location is a clean absolute path, in a container or on a node.
type Location string

// UnmarshalText validates and cleans the path.
func (l *Location) UnmarshalText(text []byte) error {
	p := string(text)
	switch {
	case !path.IsAbs(p):
		return fmt.Errorf("the path %q must be absolute", p)
	case slices.Contains(strings.Split(p, "/"), ".."):
		return fmt.Errorf("the path %q must not contain \"..\"", p)
	case strings.ContainsFunc(p, unicode.IsControl):
		return fmt.Errorf("the path %q holds a control character", p)
	}
	*l = Location(path.Clean(p))
	return nil
}

// Path is a Location on a node that a resource may write.
type Path string

// UnmarshalText validates and cleans the path.
func (p *Path) UnmarshalText(text []byte) error {
	var location Location
	if err := location.UnmarshalText(text); err != nil {
		return err
	}
	if location == "/" || Path(location).Within(StateFolder) {
		return fmt.Errorf("a resource can't write to %s", location)
	}
	*p = Path(location)
	return nil
}

// Within reports whether p is folder or lies under it.
func (p Path) Within(folder Path) bool {
	return p == folder || strings.HasPrefix(string(p), string(folder)+"/")
}

// Parent returns the folder that holds p.
func (p Path) Parent() Path { return Path(path.Dir(string(p))) }

// LinkTarget is what a symbolic link points to.
type LinkTarget string

// UnmarshalText validates the target.
func (t *LinkTarget) UnmarshalText(text []byte) error {
	if len(text) == 0 || strings.ContainsFunc(string(text), unicode.IsControl) {
		return fmt.Errorf("%q is not a path that a link can point to", text)
	}
	*t = LinkTarget(text)
	return nil
}

// Account is the name or number of a user or group.
type Account string

// UnmarshalText validates the account.
func (a *Account) UnmarshalText(text []byte) error {
	if !accountPattern.Match(text) {
		return fmt.Errorf("%q is not the name or number of one user or group", text)
	}
	*a = Account(text)
	return nil
}

// EnvName is the name of an environment variable.
type EnvName string

// UnmarshalText validates the name.
func (e *EnvName) UnmarshalText(text []byte) error {
	if !envPattern.Match(text) {
		return fmt.Errorf("%q is not the name of an environment variable", text)
	}
	*e = EnvName(text)
	return nil
}

// Environ returns env as sorted NAME=value entries.
func Environ(env map[EnvName]string) []string {
	var entries []string
	for name, value := range env {
		entries = append(entries, string(name)+"="+value)
	}
	slices.Sort(entries)
	return entries
}

// UnitName is a systemd unit's name, with its suffix.
type UnitName string

// UnmarshalText validates the name, and takes one with no suffix for a service.
func (u *UnitName) UnmarshalText(text []byte) error {
	if !unitPattern.Match(text) {
		return fmt.Errorf("%q is not the name of a systemd unit", text)
	}
	*u = UnitName(text)
	if !slices.Contains(unitSuffixes, path.Ext(string(text))) {
		*u += ".service"
	}
	return nil
}

// UnitPath returns where Outfit writes the unit's text.
func (u UnitName) UnitPath() Path { return "/etc/systemd/system/" + Path(u) }

// URL is an http or https URL.
type URL string

// UnmarshalText validates the URL.
func (u *URL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%q is not an http or https URL", text)
	}
	*u = URL(text)
	return nil
}

// Address is HOST:PORT.
type Address string

// UnmarshalText validates the address.
func (a *Address) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(string(text))
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || number == 0 {
		return fmt.Errorf("%q is not HOST:PORT", text)
	}
	*a = Address(text)
	return nil
}

// Image is an image by its name at the gate and its digest. It has no tag.
type Image struct {
	Name   string
	Digest digest.Digest
}

func (i Image) String() string { return i.Name + "@" + i.Digest.String() }

// Short returns the name and enough of the digest to tell images apart.
func (i Image) Short() string { return fmt.Sprintf("%s@%.19s", i.Name, i.Digest) }

// MarshalText writes NAME@DIGEST.
func (i Image) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText refuses an image that isn't pinned to a real digest.
func (i *Image) UnmarshalText(text []byte) error {
	name, pin, _ := strings.Cut(string(text), "@")
	parsed, err := digest.Parse(pin)
	if err != nil || name == "" || strings.Trim(parsed.Encoded(), "0") == "" {
		return fmt.Errorf("the image %q is not pinned to a digest", text)
	}
	*i = Image{name, parsed}
	return nil
}

// LabelPrefix starts the labels that Outfit puts on containers, networks and volumes.
const LabelPrefix = "dev.outfit."

// Label is the key of a container's label.
type Label string

// UnmarshalText keeps users out of Outfit's own labels.
func (l *Label) UnmarshalText(text []byte) error {
	if len(text) == 0 || strings.HasPrefix(string(text), LabelPrefix) {
		return fmt.Errorf("%q can't be a label: it is empty or starts with %s", text, LabelPrefix)
	}
	*l = Label(text)
	return nil
}

// Capability is a Linux capability without its CAP_ prefix, or ALL.
type Capability string

const capabilities = `ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN
	DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN
	MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID
	SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME
	SYS_TTY_CONFIG SYSLOG WAKE_ALARM`

// UnmarshalText validates the name, in any letter case.
func (c *Capability) UnmarshalText(written []byte) error {
	name := strings.TrimPrefix(strings.ToUpper(string(written)), "CAP_")
	known := strings.Fields(capabilities)
	if !slices.Contains(known, name) {
		return fmt.Errorf("unknown capability %q%s", written, text.Suggest(name, known))
	}
	*c = Capability(name)
	return nil
}
