package kubeadm

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// SAN is a name or an address for the API server's certificate.
type SAN string

var namePattern = regexp.MustCompile(`^(\*\.)?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*([a-z0-9][a-z0-9-]{0,61})?[a-z0-9]$`)

// UnmarshalText reads a SAN and normalises it. A blank one stays blank.
func (s *SAN) UnmarshalText(text []byte) error {
	const maxName = 253
	written := strings.ToLower(strings.TrimSpace(string(text)))
	if address, err := netip.ParseAddr(written); err == nil && address.Zone() == "" {
		written = address.String()
	} else if written != "" && (len(written) > maxName || !namePattern.MatchString(written) ||
		strings.Trim(written, "0123456789.") == "") {
		return fmt.Errorf("%q is neither a DNS name nor an IP address", text)
	}
	*s = SAN(written)
	return nil
}

// SANs returns the API server's extra SANs, as they are written.
func (c *Configuration) SANs() []string {
	names := []string{}
	for _, entry := range c.setting("certSANs") {
		names = append(names, entry.Value)
	}
	return names
}

// AddSANs adds SANs, and returns those that are new. If there are none, it changes nothing.
func (c *Configuration) AddSANs(sans []SAN) (added []string) {
	var entries []*yaml.Node
	known := map[SAN]bool{"": true}
	for _, entry := range c.setting("certSANs") {
		usual := SAN(entry.Value)
		_ = usual.UnmarshalText([]byte(entry.Value))
		if !known[usual] { // one that is malformed isn't ours to drop
			known[usual] = true
			entries = append(entries, entry)
		}
	}
	for _, san := range slices.Sorted(slices.Values(sans)) {
		if !known[san] {
			known[san] = true
			entries = append(entries, text(string(san)))
			added = append(added, string(san))
		}
	}
	if len(added) > 0 {
		slices.SortFunc(entries, func(a, b *yaml.Node) int { return strings.Compare(a.Value, b.Value) })
		c.replace("certSANs", yaml.SequenceNode, entries)
	}
	return added
}

// Arg is an extra argument of the API server.
type Arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (a Arg) String() string { return "--" + a.Name + "=" + a.Value }

var argPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)

// ParseArg reads NAME=VALUE, with or without leading dashes.
func ParseArg(written string) (Arg, error) {
	name, value, found := strings.Cut(strings.TrimLeft(written, "-"), "=")
	if !found || !argPattern.MatchString(name) {
		return Arg{}, fmt.Errorf("%q is not NAME=VALUE", written)
	}
	return Arg{name, value}, nil
}

// Args returns the API server's extra arguments.
func (c *Configuration) Args() []Arg {
	args := []Arg{}
	entries := c.setting("extraArgs")
	for i, entry := range entries {
		if c.argsAreListed {
			args = append(args, Arg{textOf(entry, "name"), textOf(entry, "value")})
		} else if i%2 == 0 {
			args = append(args, Arg{entry.Value, entries[i+1].Value})
		}
	}
	return args
}

// SetArg sets an argument. If it was repeated, only the first occurrence stays.
func (c *Configuration) SetArg(a Arg) {
	if c.argsAreListed {
		c.replace("extraArgs", yaml.SequenceNode,
			withOnly(c.setting("extraArgs"), mapping(text("name"), text(a.Name), text("value"), text(a.Value))))
		return
	}
	c.replace("extraArgs", yaml.MappingNode, append(without(c.setting("extraArgs"), a.Name), text(a.Name), text(a.Value)))
}

// RemoveArg removes every occurrence.
func (c *Configuration) RemoveArg(name string) {
	if c.argsAreListed {
		c.replace("extraArgs", yaml.SequenceNode, slices.DeleteFunc(c.setting("extraArgs"), named(name)))
	} else {
		c.replace("extraArgs", yaml.MappingNode, without(c.setting("extraArgs"), name))
	}
}

func named(name string) func(*yaml.Node) bool {
	return func(entry *yaml.Node) bool { return textOf(entry, "name") == name }
}

func withOnly(entries []*yaml.Node, entry *yaml.Node) []*yaml.Node {
	isNamesake := named(textOf(entry, "name"))
	at := slices.IndexFunc(entries, isNamesake)
	if at < 0 {
		return append(entries, entry)
	}
	return slices.Insert(slices.DeleteFunc(entries, isNamesake), at, entry)
}

// Volume is a path of the node that the API server gets.
type Volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"host_path"`
	MountPath string `json:"mount_path"`
	ReadOnly  bool   `json:"read_only"`
	PathType  string `json:"path_type,omitempty"`
}

// String returns what ParseVolume reads.
func (v Volume) String() string {
	var options []string
	if v.ReadOnly {
		options = append(options, "ro")
	}
	if v.PathType != "" {
		options = append(options, v.PathType)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s=%s:%s:%s", v.Name, v.HostPath, v.MountPath, strings.Join(options, ",")), ":")
}

var volumePattern = regexp.MustCompile(`^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)=(/[^:]*):(/[^:]*)(?::(.+))?$`)

// ParseVolume reads NAME=HOSTPATH:MOUNTPATH[:OPTIONS], where the options are ro and a type of path.
func ParseVolume(written string) (Volume, error) {
	parts := volumePattern.FindStringSubmatch(written)
	if parts == nil {
		return Volume{}, fmt.Errorf("%q is not NAME=HOSTPATH:MOUNTPATH[:ro], with a DNS label and two absolute paths", written)
	}
	v := Volume{Name: parts[1], HostPath: path.Clean(parts[2]), MountPath: path.Clean(parts[3])}
	types := []string{"Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"}
	for option := range strings.FieldsFuncSeq(parts[4], func(r rune) bool { return r == ',' }) {
		if at := slices.IndexFunc(types, func(t string) bool { return strings.EqualFold(t, option) }); at >= 0 && v.PathType == "" {
			v.PathType = types[at]
		} else if option == "ro" {
			v.ReadOnly = true
		} else {
			return v, fmt.Errorf("a volume's options are ro and one of %s, not %q", strings.Join(types, ", "), option)
		}
	}
	return v, nil
}

// Volumes returns the API server's extra volumes.
func (c *Configuration) Volumes() []Volume {
	volumes := []Volume{}
	for _, e := range c.setting("extraVolumes") {
		volumes = append(volumes, Volume{
			textOf(e, "name"),
			textOf(e, "hostPath"),
			textOf(e, "mountPath"),
			textOf(e, "readOnly") == "true",
			textOf(e, "pathType"),
		})
	}
	return volumes
}

// SetVolume adds a volume, or replaces those of the same name.
func (c *Configuration) SetVolume(v Volume) {
	entry := mapping(text("name"), text(v.Name), text("hostPath"), text(v.HostPath), text("mountPath"), text(v.MountPath))
	if v.ReadOnly {
		set(entry, "readOnly", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: "true"})
	}
	if v.PathType != "" {
		set(entry, "pathType", text(v.PathType))
	}
	c.replace("extraVolumes", yaml.SequenceNode, withOnly(c.setting("extraVolumes"), entry))
}

// RemoveVolume removes every occurrence.
func (c *Configuration) RemoveVolume(name string) {
	c.replace("extraVolumes", yaml.SequenceNode, slices.DeleteFunc(c.setting("extraVolumes"), named(name)))
}
