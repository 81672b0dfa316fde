package spec

import (
	"fmt"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
)

// NamedVolume is an entry of a module's volumes. A volume needs none to be mounted.
type NamedVolume struct {
	RenamedFrom FormerVolume `json:"renamed_from"`
}

// VolumeName is a key of a module's volumes.
type VolumeName string

// UnmarshalText validates the name.
func (n *VolumeName) UnmarshalText(text []byte) error {
	if !resource.IsVolumeName(string(text)) {
		return fmt.Errorf("the volume's name %q must be letters and digits, with . _ or - after the first", text)
	}
	*n = VolumeName(text)
	return nil
}

// Extensible lets x- keys stand among volumes.
func (VolumeName) Extensible() {}

// FormerVolume is NAME, MODULE/NAME, or the path at which an image declared a volume.
type FormerVolume string

// UnmarshalText validates any of the forms.
func (f *FormerVolume) UnmarshalText(text []byte) error {
	if strings.HasPrefix(string(text), "/") {
		var target resource.Location
		err := target.UnmarshalText(text)
		*f = FormerVolume(target)
		return err
	}
	name := string(text)
	if module, rest, both := strings.Cut(name, "/"); both && labelPattern.MatchString(module) {
		name = rest
	}
	if !resource.IsVolumeName(name) {
		return fmt.Errorf("%q is not NAME, MODULE/NAME, or the path of an image's own volume", text)
	}
	*f = FormerVolume(text)
	return nil
}
