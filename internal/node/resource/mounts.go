package resource

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	volumePattern      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
	permissionsPattern = regexp.MustCompile(`^[rwm]{1,3}$`)
	volumeOptions      = []string{"ro", "rw", "z", "Z"}
)

// Volume is SOURCE:TARGET[:OPTIONS]. The source is a path on the node or the name of
// one of the module's volumes.
type Volume struct {
	Source  string
	Target  Location
	Options string
}

// IsVolumeName reports whether a module may give a volume that name.
func IsVolumeName(name string) bool { return volumePattern.MatchString(name) }

// Named reports whether the source is a volume's name.
func (v Volume) Named() bool { return !strings.HasPrefix(v.Source, "/") }

// ReadOnly reports whether the container can't write to it.
func (v Volume) ReadOnly() bool { return slices.Contains(strings.Split(v.Options, ","), "ro") }

func (v Volume) String() string { return joinParts(v.Source, string(v.Target), v.Options) }

// MarshalText writes the form that UnmarshalText reads.
func (v Volume) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText validates the mount.
func (v *Volume) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), ":")
	if len(parts) < 2 || len(parts) > 3 {
		return fmt.Errorf("%q is not SOURCE:TARGET or SOURCE:TARGET:ro", text)
	}
	parsed := Volume{Source: parts[0]}
	if !parsed.Named() {
		var source Location
		if err := source.UnmarshalText([]byte(parts[0])); err != nil {
			return err
		}
		parsed.Source = string(source)
	} else if !volumePattern.MatchString(parts[0]) {
		return fmt.Errorf("the mount %q is relative; use an absolute path on the node or a volume's name", text)
	}
	if err := parsed.Target.UnmarshalText([]byte(parts[1])); err != nil {
		return err
	}
	if len(parts) == 3 {
		parsed.Options = parts[2]
		for option := range strings.SplitSeq(parts[2], ",") {
			if !slices.Contains(volumeOptions, option) {
				return fmt.Errorf("unknown mount option %q; expected one of: %s", option, strings.Join(volumeOptions, ", "))
			}
		}
	}
	*v = parsed
	return nil
}

// Tmpfs is TARGET[:OPTIONS], with the options of mount(8).
type Tmpfs struct {
	Target  Location
	Options string
}

// MarshalText writes the form that UnmarshalText reads.
func (t Tmpfs) MarshalText() ([]byte, error) {
	return []byte(joinParts(string(t.Target), t.Options)), nil
}

// UnmarshalText validates the target.
func (t *Tmpfs) UnmarshalText(text []byte) error {
	target, options, _ := strings.Cut(string(text), ":")
	t.Options = options
	return t.Target.UnmarshalText([]byte(target))
}

// Device is PATH[:PATH IN THE CONTAINER][:rwm].
type Device struct {
	Source, Target Location
	Permissions    string
}

func (d Device) String() string { return joinParts(string(d.Source), string(d.Target), d.Permissions) }

// MarshalText writes all three parts.
func (d Device) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText validates the device and fills in what is left out.
func (d *Device) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), ":")
	d.Permissions = "rwm"
	if last := parts[len(parts)-1]; len(parts) > 1 && permissionsPattern.MatchString(last) {
		d.Permissions = last
		parts = parts[:len(parts)-1]
	}
	if len(parts) > 2 {
		return fmt.Errorf("%q is not DEVICE[:PATH][:rwm]", text)
	}
	if err := d.Source.UnmarshalText([]byte(parts[0])); err != nil {
		return err
	}
	return d.Target.UnmarshalText([]byte(parts[len(parts)-1]))
}

func joinParts(parts ...string) string { return strings.TrimSuffix(strings.Join(parts, ":"), ":") }
